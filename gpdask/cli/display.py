"""What the commands print."""

import logging
import sys
from math import isnan
from typing import TYPE_CHECKING, Any

from gpdask.errors import log

if TYPE_CHECKING:
    from gpdask.study.results import Results


class _Messages(logging.Handler):
    """Writes to whatever standard error is at the time, which a progress bar redirects."""

    def emit(self, record: logging.LogRecord) -> None:
        print("Warning: " * (record.levelno >= logging.WARNING) + record.getMessage(), file=sys.stderr)


def show_messages() -> None:
    log.handlers, log.propagate = [_Messages()], False
    log.setLevel(logging.INFO)


def show_facts(facts: dict[str, Any]) -> None:
    width = max(map(len, facts))
    for name, value in facts.items():
        if text := _as_text(value):
            print(f"{name.replace('_', ' '):{width}}  {text}")


def _as_text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(value)
    return format(value, {float: ".4g", int: ","}.get(type(value), ""))


def show_results(results: "Results") -> None:
    """The closing table, and where the rest is."""
    if len(results.summary):
        table = results.summary
        columns = {name: _numbers(table, name) for name in ("correlation", "accuracy", "slope")}
        columns["mse"] = _numbers(table, "mse", "{:.4g}", errors=False)
    else:
        table = results.fits
        columns = {"animals": _numbers(table, "n_train", "{:,.0f}"), "h²": _numbers(table, "h2")}
    columns = {name: list(table[name]) for name in ("trait", "method")} | columns
    columns["seconds"] = _numbers(table, "seconds", "{:.2f}", errors=False)
    shown = [
        [name, *cells] for name, cells in columns.items() if set(cells) != {"NA"} or name == "correlation"
    ]
    print()
    for row in zip(*shown, strict=True):
        cells = [(cell.ljust if k < 2 else cell.rjust)(max(map(len, shown[k]))) for k, cell in enumerate(row)]
        print("  ".join(cells))
    print(f"\nResults: {results.folder}")
    if (report := results.folder / "report.html").exists():
        print(f"Report:  {report}")


def _numbers(table: Any, name: str, form: str = "{:.3f}", errors: bool = True) -> list[str]:
    cells = []
    for value, error in table.reindex(columns=[name, f"{name}_se"]).to_numpy(float):
        margin = f" ± {error:.3f}" if errors and not isnan(error) else ""
        cells.append("NA" if isnan(value) else form.format(value) + margin)
    return cells
