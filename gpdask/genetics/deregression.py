"""Deregressed proofs: the records that would have given the published breeding values."""

from pathlib import Path

import numpy as np
import pandas as pd

from gpdask.data.ids import match_ids
from gpdask.data.tables import Table, read_table
from gpdask.errors import InputError, log, some
from gpdask.genetics.pedigree import Pedigree, read_pedigree

_PARENTS = ("sire", "dam")
_LEAST_ERC = 1e-8  # below this, information is rounding error


def deregress(
    proofs: Path | pd.DataFrame,
    *,
    heritability: float,
    ebv: str = "ebv",
    reliability: str = "reliability",
    method: str | None = None,
    pedigree: Path | pd.DataFrame | Pedigree | None = None,
    erc: str | None = None,
    id_column: str | None = None,
    min_erc: float = 0.0,
    unexplained: float = 0.5,
    base: float | None = None,
) -> pd.DataFrame:
    """Deregress published breeding values.

    Parameters
    ----------
    ebv, reliability, erc, id_column
        Columns of `proofs`. Parents' values, for Garrick's method, are in columns named as the animal's
        own after ``sire_`` and ``dam_``, or else in the parents' own rows, found through the pedigree.
    method
        ``jairath``, the default with a pedigree, or ``garrick``, the default without one.
    erc
        Jairath: the animal's own effective record contribution. By default it follows from the reliability.
    min_erc
        An animal with a smaller contribution gets no proof.
    unexplained
        Garrick: the share of genetic variance that the SNPs miss. It enters the weight only.
    base
        Garrick: the breeding value of an unknown parent; 0 unless the values are plainly on another base.

    Returns
    -------
    DataFrame
        id, drp, erc, reliability, weight and note, in the order of `proofs`. An animal that gets
        no proof has missing numbers and the reason in `note`.
    """
    method = (method or ("garrick" if pedigree is None else "jairath")).lower()
    _check_settings(method, heritability, unexplained, pedigree is not None, erc)
    ratio = (1 - heritability) / heritability  # λ
    table = read_table(proofs, expect=[ebv])
    ids, values = table.ids(table.id_column(id_column)), table.numbers(table.column(ebv))
    family = None if pedigree is None else _family(pedigree, ids, table.name)
    if method == "jairath" and family is not None:
        records = _contributions(table, erc, reliability, ratio)
        drp, weight = jairath(family, ids, values, records, ratio), records / ratio
    else:
        own = _reliabilities(table, reliability)
        parents = _parent_columns(table, ebv, reliability) or _parent_rows(
            table, family, ids, values, own, ebv
        )
        drp, records = garrick(values, own, *_parent_average(table, values, *parents, base), ratio)
        weight = ratio * records / (unexplained * records + ratio)
    reasons = {
        "no breeding value": np.isnan(values),
        "no reliability or ERC": np.isnan(records),
        "no information of its own": records < _LEAST_ERC,
        f"ERC below {min_erc:g}": records < min_erc,
    }
    note = np.select(list(reasons.values()), list(reasons), "")
    _report(note, table.name)
    numbers = {"drp": drp, "erc": records, "reliability": records / (records + ratio), "weight": weight}
    columns = {name: np.where(note == "", column, np.nan) for name, column in numbers.items()}
    return pd.DataFrame({"id": ids, **columns, "note": note})


def jairath(
    pedigree: Pedigree, ids: np.ndarray, ebv: np.ndarray, erc: np.ndarray, ratio: float
) -> np.ndarray:
    """The records for which pedigree BLUP, with a mean and weights `erc`, returns `ebv`; NaN without one.

    With Q the inverse of the recorded animals' block of A, the mean is μ = 1'Q·EBV / 1'Q·1
    and a record is EBV + λ·Q(EBV − μ) / ERC.
    """
    drp, own = np.full(len(ids), np.nan), np.isfinite(ebv) & (erc >= _LEAST_ERC)
    if own.any():
        kin = pedigree.ancestors_of(ids[own])
        q_one = kin.solve(ids[own], np.ones(own.sum()))
        mean = q_one @ ebv[own] / q_one.sum()
        drp[own] = ebv[own] + ratio * kin.solve(ids[own], ebv[own] - mean) / erc[own]
    return drp


def garrick(
    ebv: np.ndarray,
    reliability: np.ndarray,
    average: np.ndarray,
    average_reliability: np.ndarray,
    ratio: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Records free of the parent average, and their effective numbers (0 where there is nothing more)."""
    alpha = 1 / (0.5 - average_reliability)
    delta = (0.5 - average_reliability) / (1 - reliability)
    from_parents = ratio * (0.5 * alpha - 4 + 0.5 * np.sqrt(alpha**2 + 16 / delta))
    own = np.maximum(delta * from_parents + 2 * ratio * (2 * delta - 1), 0)
    return ebv + 2 * ratio * (ebv - average) / np.where(own >= _LEAST_ERC, own, np.nan), own


def _check_settings(
    method: str, heritability: float, unexplained: float, related: bool, erc: str | None
) -> None:
    if method not in ("jairath", "garrick"):
        raise InputError(f"There is no deregression method {method!r}. Use jairath or garrick.")
    if not 0 < heritability < 1:
        raise InputError(f"--heritability is {heritability}; give a value between 0 and 1, such as 0.3.")
    if not 0 <= unexplained <= 1:
        raise InputError(f"--unexplained is {unexplained}; give a share from 0 to 1.")
    if method == "jairath" and not related:
        raise InputError("Jairath's method needs a pedigree. Give --pedigree, or use --method garrick.")
    if method == "garrick" and erc:
        raise InputError("Garrick's method finds the ERC itself. Drop --erc, or use jairath with --pedigree.")


def _family(source: Path | pd.DataFrame | Pedigree, ids: np.ndarray, name: str) -> Pedigree:
    pedigree = source if isinstance(source, Pedigree) else read_pedigree(source)
    absent = ids[match_ids(ids, pedigree.ids, name, "the pedigree") < 0]
    if len(absent):
        log.warning(f"The pedigree lacks {some(absent)} of {name}, which count as unrelated.")
    return pedigree.including(ids)


def _reliabilities(table: Table, column: str) -> np.ndarray:
    values = table.numbers(table.column(column))
    if len(wrong := np.flatnonzero((values < 0) | (values >= 1))):
        raise InputError(
            f"{table.place(wrong[0])}: {column} is {values[wrong[0]]:g}, but must be at least 0 and below 1. "
            "Divide percentages by 100, and write a rounded 1 as 0.999."
        )
    return values


def _contributions(table: Table, erc: str | None, reliability: str, ratio: float) -> np.ndarray:
    if erc is None:
        values = _reliabilities(table, reliability)
        return ratio * values / (1 - values)
    values = table.numbers(table.column(erc))
    if len(wrong := np.flatnonzero(values < 0)):
        raise InputError(f"{table.place(wrong[0])}: {erc} is negative. Write 0 for no information.")
    return values


def _parent_columns(table: Table, ebv: str, reliability: str) -> tuple[np.ndarray, np.ndarray] | None:
    """The parents' breeding values and reliabilities, each (2, animals), if the table has such columns."""
    if not any(table.find(f"{parent}_{ebv}") for parent in _PARENTS):
        return None
    values = [table.numbers(table.column(f"{parent}_{ebv}")) for parent in _PARENTS]
    return np.array(values), np.array([_reliabilities(table, f"{p}_{reliability}") for p in _PARENTS])


def _parent_rows(
    table: Table, pedigree: Pedigree | None, ids: np.ndarray, values: np.ndarray, own: np.ndarray, ebv: str
) -> tuple[np.ndarray, np.ndarray]:
    """The same from the parents' own rows."""
    if pedigree is None:
        raise InputError(
            f"{table.name} has no columns sire_{ebv} and dam_{ebv}. Add those with the parents' "
            "reliabilities, named likewise, or give --pedigree."
        )
    animals = pedigree.index(ids)
    known = np.full((2, len(pedigree) + 1), np.nan)  # the last column is the unknown parent
    known[:, animals] = values, own
    parents = np.array([pedigree.sire[animals], pedigree.dam[animals]])
    return known[0, parents], known[1, parents]


def _parent_average(
    table: Table, ebv: np.ndarray, values: np.ndarray, reliabilities: np.ndarray, base: float | None
) -> tuple[np.ndarray, np.ndarray]:
    """The parent average and its reliability. A parent with no proof is at the base, with reliability 0."""
    unknown, given = np.isnan(values + reliabilities), ebv[np.isfinite(ebv)]
    if unknown.any():
        # An index around 100 with unknown parents at 0 would give absurd proofs.
        if base is None and len(given) > 1 and abs(given.mean()) > 3 * given.std():
            raise InputError(
                f"The breeding values of {table.name} lie around {given.mean():.4g}, and some parents have "
                "none. Give the value of an unknown parent with --base, such as 100 for an index."
            )
        log.info(f"{unknown.sum():,} of {unknown.size:,} parents have no proof, and count as {base or 0:g}.")
    return np.where(unknown, base or 0, values).mean(axis=0), np.where(unknown, 0, reliabilities).sum(
        axis=0
    ) / 4


def _report(note: np.ndarray, name: str) -> None:
    reasons, counts = np.unique(note[note != ""], return_counts=True)
    summary = "; ".join(f"{reason}: {count:,}" for reason, count in zip(reasons, counts, strict=True))
    if counts.sum() == len(note):
        raise InputError(f"No animal of {name} gets a proof ({summary}). Check the columns and --min-erc.")
    if len(reasons):
        log.warning(f"{counts.sum():,} of {len(note):,} animals get no proof ({summary}).")
