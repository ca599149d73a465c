"""A user's prior probabilities that single SNPs have an effect."""

from pathlib import Path

import numpy as np

from gpdask.data.ids import match_ids
from gpdask.data.panel import Panel
from gpdask.data.tables import read_table
from gpdask.errors import InputError


def read_inclusion(file: Path | None, panel: Panel) -> np.ndarray:
    """The probability for each SNP of the panel, NaN for those not listed."""
    if file is None:
        return np.full(len(panel.indices), np.nan, np.float32)
    table = read_table(file)
    names = table.find("snp", "variant", "marker", "variant_id") or table.id_column(None)
    others = [column for column in table.columns if column != names]
    values = table.find("prior", "probability", "inclusion", "p") or (others[0] if len(others) == 1 else None)
    if values is None:
        raise InputError(f"{file} needs two columns, named snp and prior.")
    prior = table.numbers(values)
    if (wrong := np.flatnonzero((prior < 0) | (prior > 1))).size:
        raise InputError(
            f"{table.place(wrong[0])}: the prior is {prior[wrong[0]]:g}. Give a value from 0 to 1."
        )
    rows = match_ids(panel.variants()["id"].to_numpy(object), table.ids(names), "the SNPs", str(file))
    inclusion = np.where(rows >= 0, prior[rows], np.nan).astype(np.float32)
    if (inclusion == 0).all():
        raise InputError(f"{file} gives every SNP a prior of 0. Allow some of them an effect.")
    return inclusion
