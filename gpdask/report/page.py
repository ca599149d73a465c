"""report.html: one page that needs no network and no scripts, and its figures as files."""

import base64
import logging
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from gpdask.files import atomic, file_name, remove

if TYPE_CHECKING:
    from gpdask.study.results import Results

_PAGE, _FIGURES = "report.html", "figures"
_LISTED = re.compile(rb'data-file="([a-z0-9_]+\.svg)"')


def write_report(results: "Results", folder: Path) -> Path:
    """Write the page and its figures, in place of any earlier report, and return the page's path."""
    # With no writable home matplotlib works from a temporary folder, and would say so at every run.
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    from gpdask.report.blocks import Figure
    from gpdask.report.outline import sections

    parts = sections(results)
    files: dict[Figure, str] = {}
    for figure in (block for part in parts for block in part.blocks if isinstance(block, Figure)):
        files[figure] = file_name(figure.name, files.values(), ".svg")
    page = _render(results, sections=parts, files=files)
    discard_report(folder)
    contents = {folder / _FIGURES / name: figure.svg for figure, name in files.items()}
    for path, content in ({folder / _PAGE: page.encode()} | contents).items():
        with atomic(path) as draft:
            draft.write_bytes(content)
    return folder / _PAGE


def discard_report(folder: Path) -> None:
    """Delete a report that new results have outdated, and the figures that it lists: a user's own stay."""
    if (folder / _PAGE).is_file():
        for name in _LISTED.findall((folder / _PAGE).read_bytes()):
            remove(folder / _FIGURES / name.decode())
        remove(folder / _PAGE)
    with suppress(OSError):
        (folder / _FIGURES).rmdir()


def _render(results: "Results", **content: object) -> str:
    import jinja2

    from gpdask.report.answer import answer
    from gpdask.report.blocks import decimals, method_colours

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gpdask.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    environment.filters["pieces"] = re.compile(r"(?<=[:,])").split  # where a method's label may wrap
    environment.filters["decimals"] = decimals
    return environment.get_template("report.html").render(
        about=results.about, answer=answer(results), colours=method_colours(results), **content
    )
