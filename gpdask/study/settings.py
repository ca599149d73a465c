"""Every setting, declared once for the command line, the Python API and study.toml."""

import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from gpdask.errors import InputError, explain, main_complaint

DEFAULT_METHODS = ("gblup", "bayes-cpi", "bann-gblup")


def _listed(value: Any) -> Any:
    """One value stands for a list of one, and a mapping for its ``KEY=VALUE`` pairs."""
    if isinstance(value, dict):
        return [f"{key}={item}" for key, item in value.items()]
    return [value] if isinstance(value, str | int | float | os.PathLike) else value


def _joined(value: Any) -> Any:
    return ",".join(map(str, value)) if isinstance(value, list | tuple | range) else value


def _bytes(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if not (found := re.fullmatch(r"\s*(\d+\.?\d*)\s*([KMGT])(i?)B?\s*", value, re.IGNORECASE)):
        raise ValueError("give a size such as 8GB")
    return int(float(found[1]) * (1024 if found[3] else 1000) ** ("KMGT".index(found[2].upper()) + 1))


Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Files = Annotated[tuple[Path, ...], BeforeValidator(_listed)]
Labels = Annotated[str | None, BeforeValidator(_joined)]
Size = Annotated[int | None, BeforeValidator(_bytes)]


def option(default: Any, description: str, panel: str = "Options", shown_as: str = "", **limits: Any) -> Any:
    """A setting, with its line in ``--help``."""
    return Field(
        default, description=description, json_schema_extra={"panel": panel, "as": shown_as}, **limits
    )


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True, coerce_numbers_to_str=True
    )

    @classmethod
    def load(cls, config: Path | str | None = None, **given: Any) -> Self:
        """Settings from a study.toml, overridden by those given; None counts as not given."""
        given = {name: value for name, value in given.items() if value is not None}
        saved = cls._read(Path(config)) if config else {}
        if "method" in given:
            saved.pop("method_folder", None)
        for rivals in (("fold_column", "forward"), ("cluster", "scheduler")):
            if given.keys() & rivals:
                saved = {name: value for name, value in saved.items() if name not in rivals}
        try:
            return cls.model_validate(saved | given)
        except ValidationError as error:
            place = main_complaint(error)["loc"]
            from_file = bool(place) and place[0] in saved and place[0] not in given
            message = f"In {config}, {explain(error)}" if from_file else explain(error, "--")
            raise InputError(message[0].upper() + message[1:]) from None

    @classmethod
    def _read(cls, config: Path) -> dict[str, Any]:
        try:
            saved = tomllib.loads(config.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise InputError(f"{config} cannot be read as TOML: {error}") from None
        saved = {name.replace("-", "_"): value for name, value in saved.items()}
        if "method_folder" in cls.model_fields:
            saved.setdefault("method_folder", ".")
        for name in saved.keys() & cls.model_fields.keys():
            if "Path" in str(cls.model_fields[name].annotation):
                paths = [config.parent / Path(str(path)).expanduser() for path in _listed(saved[name])]
                saved[name] = paths if isinstance(saved[name], list) else paths[0]
        # One file can serve both cv and fit.
        others = (CvSettings.model_fields.keys() | FitSettings.model_fields.keys()) - cls.model_fields.keys()
        return {name: value for name, value in saved.items() if name not in others}

    def to_toml(self, folder: Path) -> str:
        """The study.toml, to be kept in `folder`, that repeats these settings."""
        import tomli_w

        def plain(value: Any) -> Any:
            if isinstance(value, tuple):
                return [plain(item) for item in value]
            if isinstance(value, Path):  # a linked file keeps its name, which shows its format and siblings
                return os.path.relpath(value.parent.resolve() / value.name, folder.resolve())
            return value

        order = sorted(type(self).model_fields, key=lambda name: name not in StudySettings.main)
        values = {name: plain(getattr(self, name)) for name in order if name not in StudySettings.passing}
        return tomli_w.dumps({name: value for name, value in values.items() if value not in (None, [])})


class Reading(Settings):
    """How genotype files are read."""

    format: str | None = option(
        None, "bed, vcf, pgen, ped, raw, ...; by default it is recognised.", "Genotypes"
    )
    map: Path | None = option(None, "Names and places of the SNPs, for formats that lack them.", "Genotypes")
    field: Literal["auto", "GT", "DS"] = option("auto", "A VCF's calls (GT) or dosages (DS).", "Genotypes")
    coding: str | None = option(None, "An Illumina report's alleles: AB, Top, Forward, Plus.", "Genotypes")
    workers: int | None = option(
        None, "Cores here (default: all), or jobs with --cluster.", "Computing", ge=1
    )

    def reading(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in Reading.model_fields}


class ImportSettings(Reading):
    out: Path = option(..., "The store to write, such as herd.zarr.")


class PredictSettings(Reading):
    out: Path | None = option(None, "The table to write, such as calves.tsv.")
    pedigree: Path | None = option(None, "The new animals' parents, for a polygenic model.")
    reliability: bool = option(True, "Compute reliabilities, which takes longer than scoring.")
    min_match: float = option(
        0.9, "The share of the model's SNPs that must be found.", "Genotypes", gt=0, le=1
    )


class PanelSettings(Reading):
    """Which SNPs are used, and where the work is done."""

    chromosomes: Labels = option(None, "Labels or ranges to use, such as 1-29.", "SNP filters")
    maf: float = option(0.01, "Least minor allele frequency; 0 is off.", "SNP filters", ge=0, le=0.5)
    call_rate: float = option(0.9, "Least share of animals called at a SNP.", "SNP filters", ge=0, le=1)
    hwe: float = option(0.0, "Least exact Hardy-Weinberg p; 0 is off.", "SNP filters", ge=0, le=1)
    prune: float | None = option(None, "Thin SNPs in LD to below this r².", "SNP filters", "R2", gt=0, le=1)
    keep_snps: Path | None = option(
        None, "SNP names: the only ones to use, or those that --prune and --preselect keep.", "SNP filters"
    )
    memory: Size = option(
        None, "The most to use on this machine, such as 8GB.", "Computing", "SIZE", ge=10**6
    )
    cluster: Path | None = option(None, "A dask-jobqueue YAML file: run on SLURM.", "Computing")
    scheduler: str | None = option(None, "The address of a running Dask cluster.", "Computing", "ADDRESS")
    performance_report: Path | None = option(None, "Save Dask's performance report here.", "Computing")
    progress: bool = option(True, "Show a progress bar and the dashboard's link.", "Computing")


class GrmSettings(PanelSettings):
    out: Path | None = option(None, "The dataset to write, such as G.zarr.")


class StudySettings(PanelSettings):
    """What cv and fit share."""

    main: ClassVar = ("genotypes", "phenotypes", "trait", "method", "out")
    passing: ClassVar = ("dry_run", "progress", "performance_report", "scheduler")  # not part of the study

    genotypes: Files = Field(min_length=1)
    phenotypes: Path
    trait: Names = option(..., "A column of the phenotypes; repeat for more.", shown_as="T", min_length=1)
    method: Names = option(DEFAULT_METHODS, "NAME or NAME:setting=value,...; repeat for more.", shown_as="M")
    out: Path = option(..., "The folder to write. Run again, it does only what is missing.")
    seed: int = option(1, "The seed of the folds and the samplers.", ge=0)
    report: bool = option(True, "Write report.html and its figures.")
    id_column: str | None = option(
        None, "Default: the column named like an ID, else the first.", "Records", "C"
    )
    reliability: Names = option(
        (), "Residual variance is σe²(1−r²)/r². TRAIT=C for one trait.", "Records", "C"
    )
    weight: Names = option((), "Residual variance is σe²/weight. TRAIT=C for one trait.", "Records", "C")
    covariate: Names = option((), "A numeric fixed effect; repeat for more.", "Records", "C")
    factor: Names = option((), "A categorical fixed effect; repeat for more.", "Records", "C")
    missing: Names = option((), "A further code for a missing value, such as -9.", "Records", "CODE")
    standardize: bool = option(False, "Report in training standard deviations.", "Records")
    pedigree: Path | None = option(None, "Animal, sire and dam, for polygenic=true.", "Records")
    animal_call_rate: float = option(0.5, "Least share of SNPs called in an animal.", "Records", ge=0, le=1)
    genes: Path | None = option(None, "A GTF or GFF3 file, for sets by gene.", "Genotypes")
    preselect: int | None = option(
        None,
        "Add the top N variants of a scan in each training set to a background.",
        "SNP filters",
        "N",
        ge=1,
    )
    dry_run: bool = option(False, "Show the tasks, their cost and the job script; run nothing.", "Computing")
    method_folder: Path | None = None  # what the files that methods name are relative to

    @model_validator(mode="after")
    def _records_come_last(self) -> Self:
        if self.phenotypes.name.removesuffix(".gz").endswith((".bed", ".pgen", ".vcf", ".bcf", ".zarr")):
            raise ValueError(
                f"the phenotypes come last, but {self.phenotypes} holds genotypes. Check the order"
            )
        return self

    @model_validator(mode="after")
    def _no_repeats(self) -> Self:
        for name in ("trait", "method", "covariate", "factor"):
            values = getattr(self, name)
            if repeated := [value for k, value in enumerate(values) if value in values[:k]]:
                raise ValueError(f"--{name} {repeated[0]} is given twice. Give it once")
        if not self.method:
            raise ValueError("no --method is given")
        return self


class FitSettings(StudySettings):
    pev: bool = option(True, "Keep prediction error variances, from which predict gives reliabilities.")


class CvSettings(StudySettings):
    folds: int = option(5, "Random folds in each replicate.", "Validation", ge=2)
    replicates: int = option(
        5, "How many times the animals are dealt into folds.", "Validation", ge=1, le=10_000
    )
    fold_column: str | None = option(None, "Your own folds, as one replicate.", "Validation", "C")
    group: str | None = option(None, "Animals that share a value stay in one fold.", "Validation", "C")
    forward: str | None = option(
        None, "Train below a year or date; validate from it on.", "Validation", "C=VALUE"
    )
    validate_against: Names = option((), "Score a trait against another column.", "Validation", "TRAIT=C")

    @model_validator(mode="after")
    def _one_design(self) -> Self:
        if self.fold_column and (self.forward or self.group):
            raise ValueError("--fold-column fixes the folds, so it cannot go with --forward or --group")
        if self.forward and not all(self.forward.rpartition("=")):
            raise ValueError(f"--forward is {self.forward!r}. Write COLUMN=VALUE, such as birth_year=2015")
        return self
