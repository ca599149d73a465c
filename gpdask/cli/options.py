"""Command-line options made from the declared settings."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic.fields import FieldInfo

from gpdask.study.settings import Settings

_PANELS = ["Options", "Records", "Validation", "SNP filters", "Genotypes", "Computing"]


def with_options(settings: type[Settings]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command that takes ``**settings`` one option for each described setting; None if not given."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        own = [p for p in inspect.signature(command).parameters.values() if p.kind != p.VAR_KEYWORD]
        fields = [(name, field) for name, field in settings.model_fields.items() if field.description]
        fields.sort(key=lambda item: _PANELS.index(_extra(item[1])["panel"]))
        options = [_parameter(name, field) for name, field in fields]
        vars(command)["__signature__"] = inspect.Signature(own + options)
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in own + options}
        return command

    return decorate


def _extra(field: FieldInfo) -> dict[str, Any]:
    return field.json_schema_extra if isinstance(field.json_schema_extra, dict) else {}


def _parameter(name: str, field: FieldInfo) -> inspect.Parameter:
    """Values stay text, so that the settings check them and word the complaint."""
    flag, annotation = name.replace("_", "-"), str(field.annotation)
    kind: Any = bool if field.annotation is bool else list[str] if "tuple" in annotation else str
    words = {Path.__name__: "PATH", "int": "N", "float": "X"}
    default = field.default if not field.is_required() and kind is not bool else None
    option = typer.Option(
        f"--{flag}/--no-{flag}" if kind is bool and (field.default or name == "standardize") else f"--{flag}",
        help=field.description,
        metavar=None
        if kind is bool
        else _extra(field)["as"] or next((v for k, v in words.items() if k in annotation), "TEXT"),
        show_default=(" ".join(default) if isinstance(default, tuple) else str(default))
        if default
        else False,
        rich_help_panel=_extra(field)["panel"],
    )
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
    )
