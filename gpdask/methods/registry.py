"""The methods by name, and the ``NAME:setting=value,...`` text that chooses one."""

import difflib
import re
from importlib import import_module
from pathlib import Path

from pydantic import ValidationError

from gpdask.errors import InputError, explain
from gpdask.methods.base import Method

# Modules are imported on demand, so that a run loads only the methods that it uses.
METHODS: dict[str, str | type[Method]] = {
    "gblup": "gblup.Gblup",
    "bayes-a": "bayes_a.BayesA",
    "bayes-b": "bayes_b.BayesB",
    "bayes-cpi": "bayes_cpi.BayesCpi",
    "bayes-r": "bayes_r.BayesR",
    "bayes-blup": "bayes_blup.BayesBlup",
    "ssvs": "ssvs.Ssvs",
    "bann": "bann.Bann",
    "bann-gblup": "bann_gblup.BannGblup",
    "rf": "random_forest.RandomForest",
}
SHORTHANDS = {"bann-100kb": ("bann", {"sets": "100kb"}), "bann-gene": ("bann", {"sets": "gene"})}


def register(method: type[Method]) -> type[Method]:
    """Make a method of your own available by its name; use it as a class decorator."""
    METHODS[method.name] = method
    return method


def method_class(name: str) -> type[Method]:
    """The class registered under a name."""
    if name not in METHODS:
        names = [*METHODS, *SHORTHANDS]
        near = "".join(f" Did you mean {match}?" for match in difflib.get_close_matches(name, names, 1))
        raise InputError(f"There is no method {name!r}.{near} The methods are {', '.join(names)}.")
    if not isinstance(entry := METHODS[name], str):
        return entry
    module, _, attribute = entry.partition(".")
    return getattr(import_module(f"gpdask.methods.{module}"), attribute)


def split_label(label: str) -> tuple[str, dict[str, str]]:
    """The name and the settings in ``NAME:setting=value,...``."""
    name, _, rest = label.partition(":")
    settings: dict[str, str] = {}
    for pair in re.split(r",(?=\s*[\w-]+\s*=)", rest) if rest.strip() else []:
        key, equals, value = (part.strip() for part in pair.partition("="))
        key = key.lower().replace("-", "_")
        if not equals or key in settings:
            raise InputError(f"In the method {label!r}, write each setting once, as setting=value.")
        settings[key] = value
    name, implied = SHORTHANDS.get(name.strip().lower(), (name.strip().lower(), {}))
    return name, implied | settings


def parse_method(label: str, folder: Path | None = None) -> Method:
    """The method that a label stands for. The files that it names are relative to `folder`."""
    name, settings = split_label(label)
    kind = method_class(name)
    if unknown := [key for key in settings if key not in kind.model_fields]:
        known = ", ".join(kind.model_fields)
        raise InputError(f"{name} has no setting {unknown[0]!r}. Its settings are {known}.")
    for key in settings.keys() & kind.file_settings:
        if ((folder or Path()) / settings[key]).is_file() and settings[key] not in ("gene", "ld"):
            settings[key] = str(((folder or Path()) / settings[key]).absolute())
    try:
        return kind.model_validate(settings)
    except ValidationError as error:
        raise InputError(f"In the method {label!r}, {explain(error)}") from None
