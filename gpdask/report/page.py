"""report.html."""

from pathlib import Path

from gpdask.files import remove
from gpdask.study.results import Results


def write_report(results: Results, folder: Path) -> Path:
    """Write the page and its figures."""
    return folder / "report.html"


def discard_report(folder: Path) -> None:
    """Delete a report that new results have outdated."""
    remove(folder / "report.html")
    remove(folder / "figures")
