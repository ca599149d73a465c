"""Which format a file has, and which files belong to it."""

from importlib import import_module
from itertools import islice
from pathlib import Path

from gpdask.data.layout import read_lines
from gpdask.data.readers.parts import Job, Options
from gpdask.data.store import is_store
from gpdask.errors import InputError, some

# Format: its module in readers/. A bed and a store need none, since they are read in place.
_READERS = {
    "vcf": "vcf",
    "pgen": "pgen",
    "ped": "ped",
    "raw": "table",
    "table": "table",
    "vcz": "dataset",
    "blupf90": "blupf90",
    "illumina": "illumina",
}
FORMATS = ("bed", *_READERS)
_FILE_SETS = {"bed": (".bed", ".bim", ".fam"), "pgen": (".pgen", ".pvar", ".psam"), "ped": (".ped", ".map")}


def identify(path: Path, format: str | None = None) -> tuple[str, Path]:
    """The format and the main file of a source. PLINK's may be named by their prefix or by any member."""
    if format is not None and format not in FORMATS:
        raise InputError(f"There is no genotype format {format!r}. Choose from {some(FORMATS, 20)}.")
    path = path.absolute()
    if is_store(path):
        return "store", path
    for name, suffixes in _FILE_SETS.items():
        main = path.with_suffix(suffixes[0]) if path.suffix in suffixes else Path(f"{path}{suffixes[0]}")
        if format in (None, name) and (path.suffix in suffixes or (main.is_file() and not path.is_file())):
            format, path = name, main
            break
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the name of the genotypes.")
    return format or _recognise(path), path


def _recognise(path: Path) -> str:
    if path.is_dir():
        return "vcz"
    if path.name.lower().endswith((".vcf", ".vcf.gz", ".vcf.bgz", ".bcf")):
        return "vcf"
    if path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods"):
        return "table"
    first = "".join(line for _, line in islice(read_lines(path), 1))
    fields = first.split()
    if first.startswith("##fileformat=VCF"):
        return "vcf"
    if first.startswith("[Header]") or ("SNP Name" in first and "Allele1" in first):
        return "illumina"
    if len(fields) == 2 and len(fields[1]) > 4 and fields[1].replace(".", "").isdecimal():
        return "blupf90"
    return "table"


def members(format: str, path: Path, map: Path | None = None) -> list[Path]:
    """Every file whose content decides what a source holds."""
    if format == "store":
        return [path / ".zattrs"]  # which has the digest
    if path.is_dir():
        return sorted(file for file in path.rglob("*") if file.is_file())
    files = [path]
    for suffix in () if format == "ped" and map else _FILE_SETS.get(format, ())[1:]:
        file, zipped = path.with_suffix(suffix), path.with_suffix(".pvar.zst")
        files.append(zipped if suffix == ".pvar" and zipped.exists() and not file.exists() else file)
        if not files[-1].is_file():
            raise InputError(f"{file} does not exist. Put it beside {path.name}.")
    return files


def jobs(format: str, path: Path, options: Options) -> list[Job]:
    """The jobs that read a source. Its module is loaded only now: some bring large libraries."""
    return import_module(f"gpdask.data.readers.{_READERS[format]}").jobs(path, options)
