"""How every kernel is compiled and cached."""

import hashlib
import os
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core import codegen, event

from gpdask.steps import clock

# Sums may be reordered and fused; infinities and NaN keep their meaning.
_FAST_MATH = {"contract", "reassoc", "nsz", "arcp"}
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": _FAST_MATH,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


class _PauseClock(event.Listener):
    """Takes the time spent under numba's compiler lock, or waiting for it, off the thread's clock."""

    _local = threading.local()

    def on_start(self, _: Any) -> None:
        vars(self._local).setdefault("starts", []).append(clock())

    def on_end(self, _: Any) -> None:
        clock.paused += clock() - self._local.starts.pop()


event.register("numba:compiler_lock", _PauseClock())


def cpu_has(feature: str) -> bool:
    """Whether kernels are compiled for a CPU with this LLVM feature, such as ``avx512f``."""
    features = vars(numba.config)["CPU_FEATURES"]
    return f"+{feature}" in (codegen.get_host_cpu_features() if features is None else features).split(",")


@cache
def _cache_folder() -> str:
    """A folder for these kernels as built on this kind of CPU.

    numba itself notices only edits to a kernel's own file, and lets unlike CPUs race for one file name.
    """
    total = hashlib.sha256(codegen.get_host_cpu_features().encode())
    for file in sorted(Path(__file__).parent.glob("*.py")):
        total.update(file.read_bytes())
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("gpdask")
    return str(Path(root, total.hexdigest()[:16]))


def kernel(function: Callable[..., Any], counts_references: bool = True) -> Any:
    """Compile on first use, release the GIL, and keep the machine code on disk where that is possible."""
    options: dict[str, Any] = _OPTIONS | {"_nrt": counts_references}
    compiled = numba.njit(**options)(function)
    settings = vars(numba.config)
    usual, settings["CACHE_DIR"] = settings["CACHE_DIR"], _cache_folder()
    try:
        if hasattr(compiled, "enable_caching"):  # absent under NUMBA_DISABLE_JIT
            compiled.enable_caching()
    except RuntimeError:  # no writable folder: compile in each process
        pass
    finally:
        settings["CACHE_DIR"] = usual
    return compiled


def inner(function: Callable[..., Any]) -> Any:
    """A `kernel` that creates no array, and so can do without numba's atomic reference counts."""
    return kernel(function, counts_references=False)
