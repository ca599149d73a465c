"""Command-line options made from the declared settings."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer
from pydantic.fields import FieldInfo

from gpdask.study.settings import Settings, StudySettings

_METAVARS = {"Path": "PATH", "int": "N", "float": "X"}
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
    flag = "--" + name.replace("_", "-")
    shown = {"help": field.description, "rich_help_panel": _extra(field)["panel"]}
    kind: Any = list[str] if "tuple" in str(field.annotation) else str
    if field.annotation is bool:
        # What a study.toml can turn on, a flag must be able to turn off.
        both = field.default or name not in StudySettings.passing
        shown["metavar"] = " "
        kind, flag = bool, f"{flag}/--no-{flag[2:]}" if both else flag
    else:
        shown |= {"metavar": _metavar(field), "show_default": _default(field) or False}
    annotation = Annotated[kind | None, typer.Option(flag, **shown)]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _metavar(field: FieldInfo) -> str:
    by_type = (word for kind, word in _METAVARS.items() if kind in str(field.annotation))
    return _extra(field)["as"] or next(by_type, "TEXT")


def _default(field: FieldInfo) -> str:
    if field.is_required() or not field.default:
        return ""
    return " ".join(field.default) if isinstance(field.default, tuple) else str(field.default)
