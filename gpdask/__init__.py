"""Genomic prediction for animal breeders. The functions are those of `gpdask.api`, loaded on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gpdask.errors import GpdaskError, InputError
from gpdask.version import __version__

if TYPE_CHECKING:
    from gpdask.api import (
        FitsFailed,
        cv,
        demo,
        deregress,
        fit,
        grm,
        import_genotypes,
        info,
        load_results,
        make_report,
        predict,
        simulate,
        status,
    )

__all__ = [
    "FitsFailed",
    "GpdaskError",
    "InputError",
    "__version__",
    "cv",
    "demo",
    "deregress",
    "fit",
    "grm",
    "import_genotypes",
    "info",
    "load_results",
    "make_report",
    "predict",
    "simulate",
    "status",
]


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(import_module("gpdask.api"), name)
    raise AttributeError(f"module 'gpdask' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
