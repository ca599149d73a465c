"""Time gpdask beside its peers, and print Markdown tables. Nothing is installed into gpdask's environment.

Peers go to benchmarks/.work on first use: JanusX and XGBoost by pip; BGLR and gaston by micromamba, which
must be on the PATH, as must a plink2 on OpenBLAS (Debian: plink2 libopenblas0-pthread).
`accuracy` and `agreement` need GPDASK_REFERENCE_DATA.
"""

import argparse
import os
import platform
import subprocess
import sys
from importlib import import_module
from importlib.metadata import version

SECTIONS = {
    "kernels": "one core beside JanusX, NumPy, gaston and XGBoost, at 5,246 × 45,944",
    "avx2": "the same kernels as compiled for AVX2",
    "fold": "the six methods of one fold, and Monte Carlo error, beside BGLR",
    "agreement": "predictions beside BGLR's, and the default stop beside long chains",
    "accuracy": "every method's accuracy and time",
    "commands": "each command and its Python twin, cold and warm",
    "workers": "one worker and two, and the scheduler's cost",
    "study": "one replicate of the first paper's study, and one fold at its own settings",
    "sequence": "6,558 animals at 200,000 and 2,000,000 variants",
    "national": "10,000 and 100,000 animals at 50,000 SNPs",
}
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi2,+popcnt",
    "OPENBLAS_CORETYPE": "Haswell",
    "OPENBLAS_L2_SIZE": "512",  # without it, R's OpenBLAS crashes when held to Haswell code on a newer CPU
}


def main():
    listing = "\n".join(f"  {name:10} {text}" for name, text in SECTIONS.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog=listing,
        formatter_class=argparse.RawTextHelpFormatter,
    )
    parser.add_argument("sections", nargs="*", help="all by default; SECTION.PART runs one part")
    names = parser.parse_args().sections or list(SECTIONS)
    if unknown := {name.partition(".")[0] for name in names} - set(SECTIONS):
        parser.error(f"no such section: {', '.join(unknown)}")
    libraries = ", ".join(f"{name} {version(name)}" for name in ("gpdask", "numba", "numpy", "scipy", "dask"))
    print(
        f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}, {libraries}",
        flush=True,
    )
    # Both sides get the BLAS that suits the CPU, and one thread unless they ask for more.
    environment = {k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}
    environment |= dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "RAYON_NUM_THREADS"), "1")
    for name in names:
        command = [sys.executable, "-c", f"from benchmarks.__main__ import run; run({name!r})"]
        subprocess.run(command, env=environment | (AVX2 if name == "avx2" else {}), check=True)


def run(name):
    section, _, part = name.partition(".")
    print(f"\n## {name}: {SECTIONS[section]}", flush=True)
    module = import_module(f"benchmarks.{'kernels' if section == 'avx2' else section}")
    for function in [getattr(module, part)] if part else module.PARTS[: 1 if section == "avx2" else None]:
        function()


if __name__ == "__main__":
    main()
