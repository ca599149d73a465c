"""The ``gpdask`` command."""

import atexit
import gc
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from gpdask import api
from gpdask.cli.display import show_facts, show_messages, show_results
from gpdask.cli.options import with_options
from gpdask.errors import GpdaskError, InputError
from gpdask.study.settings import CvSettings, FitSettings, GrmSettings, ImportSettings, PredictSettings
from gpdask.version import __version__

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode="markdown"
)

Genotypes = Annotated[list[Path], Argument(metavar="GENOTYPES...", help="A store, or genotype files.")]
Inputs = Annotated[
    list[Path] | None,
    Argument(metavar="GENOTYPES... PHENOTYPES", help="A store or genotype files, then a table of records."),
]
Config = Annotated[Path | None, Option(help="A study.toml with these settings; options override it.")]
Folder = Annotated[Path, Argument(metavar="DIR", help="The --out of cv or fit.")]


def _version(wanted: bool) -> None:
    if wanted:
        print(f"gpdask {__version__}")
        raise typer.Exit


@app.callback()
def _start(
    version: Annotated[bool, Option("--version", callback=_version, help="Show the version.")] = False,
) -> None:
    """Genomic prediction for animal breeders: compare methods, then score calves. Try `gpdask demo`."""
    show_messages()


@app.command()
def demo(out: Annotated[Path, Option(help="The folder to write.")] = Path("demo")) -> None:
    """Simulate a small herd, compare three methods on it, and write the report."""
    show_results(api.demo(out))


@app.command()
@with_options(CvSettings)
def cv(inputs: Inputs = None, config: Config = None, **settings: Any) -> None:
    """Compare methods under cross-validation."""
    _study(api.cv, inputs, config, settings)


@app.command()
@with_options(FitSettings)
def fit(inputs: Inputs = None, config: Config = None, **settings: Any) -> None:
    """Train on all the records, and save a model."""
    _study(api.fit, inputs, config, settings)


def _study(
    run: Callable[..., Any], inputs: list[Path] | None, config: Path | None, settings: dict[str, Any]
) -> None:
    if len(inputs or ()) == 1 or not (inputs or config):
        raise InputError("Name the genotypes and then the phenotypes, or give --config.")
    if not config:
        _need_out(settings)
    try:
        results = run(*(inputs[:-1], inputs[-1]) if inputs else (), config=config, **settings)
    except api.FitsFailed as failure:
        show_results(failure.results)
        raise
    if isinstance(results, str):  # the plan of a dry run
        print(results)
    else:
        show_results(results)


@app.command()
@with_options(PredictSettings)
def predict(
    model: Annotated[Path, Argument(help="The folder that fit wrote.")], genotypes: Genotypes, **settings: Any
) -> None:
    """Score new animals from their genotypes alone."""
    _need_out(settings)
    table = api.predict(model, genotypes, **settings)
    print(f"Wrote {len(table):,} breeding values to {settings['out']}")


@app.command("import")
@with_options(ImportSettings)
def import_(
    sources: Annotated[list[Path], Argument(help="Genotype files of the same animals.")], **settings: Any
) -> None:
    """Read PLINK, VCF, BLUPF90, Illumina or plain genotypes into a store."""
    show_facts(api.info(api.import_to_store(sources, **settings)))


@app.command()
def info(path: Annotated[Path, Argument(metavar="STORE|MODEL")]) -> None:
    """Describe a store or a model."""
    show_facts(api.info(path))


@app.command()
@with_options(GrmSettings)
def grm(genotypes: Genotypes, **settings: Any) -> None:
    """Write VanRaden's genomic relationship matrix."""
    _need_out(settings)
    print(f"Wrote G for {len(api.grm(genotypes, **settings)['sample_id']):,} animals to {settings['out']}")


def _need_out(settings: dict[str, Any]) -> None:
    if not settings["out"]:
        raise InputError("--out is missing.")


@app.command()
def simulate(
    out: Annotated[Path, Option(help="The folder to write.")],
    animals: Annotated[int | None, Option(help="Genotyped bulls.", show_default="2000")] = None,
    snps: Annotated[int | None, Option(help="SNPs, over 29 autosomes.", show_default="10000")] = None,
    seed: Annotated[int | None, Option(show_default="1")] = None,
    typed_qtl: Annotated[
        bool, Option("--typed-qtl", help="Put the QTL among the SNPs, as in sequence.")
    ] = False,
    plink: Annotated[bool, Option(help="Write PLINK files beside the store.")] = True,
) -> None:
    """Simulate a Holstein-like herd: genotypes, proofs, pedigree and genes."""
    print(f"Wrote a simulated herd to {api.simulate(**_given(locals())).folder}")


@app.command()
def deregress(
    proofs: Annotated[Path, Argument(help="A table of breeding values and their reliabilities.")],
    out: Annotated[Path, Option(help="The table to write.")],
    heritability: Annotated[float, Option(help="Of a single record.")],
    pedigree: Annotated[Path | None, Option(help="Animal, sire and dam.")] = None,
    method: Annotated[str | None, Option(help="jairath (the default with a pedigree) or garrick.")] = None,
    ebv: Annotated[str | None, Option(help="The column of breeding values.", show_default="ebv")] = None,
    reliability: Annotated[
        str | None, Option(help="Their reliabilities.", show_default="reliability")
    ] = None,
    erc: Annotated[str | None, Option(help="Jairath: a column of effective record contributions.")] = None,
    id_column: Annotated[
        str | None, Option(help="Default: the column named like an ID, else the first.")
    ] = None,
    min_erc: Annotated[float | None, Option(help="Give no proof below this contribution.")] = None,
    unexplained: Annotated[
        float | None, Option(help="Garrick: the share that SNPs miss.", show_default="0.5")
    ] = None,
    base: Annotated[float | None, Option(help="Garrick: an unknown parent's breeding value.")] = None,
) -> None:
    """Turn published breeding values into deregressed proofs for cv and fit."""
    table = api.deregress(**_given(locals()))
    print(f"Wrote {table['drp'].count():,} deregressed proofs to {out}")


def _given(arguments: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}


@app.command()
def status(folder: Folder) -> None:
    """Show how far a run has come."""
    print(api.status(folder))


@app.command()
def report(folder: Folder) -> None:
    """Write report.html again from saved results."""
    print(f"Report: {api.make_report(folder)}")


def main() -> None:
    """Run a command. A mistake in the input ends in one message, with no traceback."""
    atexit.register(gc.freeze)  # spares the exit a last sweep over every library's objects
    try:
        app(prog_name="gpdask")
    except GpdaskError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}")
