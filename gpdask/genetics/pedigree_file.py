"""Reading a pedigree as people write it, and refusing one that cannot be true."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph

from gpdask.data.ids import check_ids
from gpdask.data.layout import ID_NAMES
from gpdask.data.tables import Table, read_table
from gpdask.errors import InputError, log, some

_ANIMAL = (*ID_NAMES, "indiv", "ind", "progeny", "offspring", "calf")
_SIRE = ("sire", "sire_id", "par1", "parent1", "father", "father_id", "pat")
_DAM = ("dam", "dam_id", "par2", "parent2", "mother", "mother_id", "mat")
# Negative numbers are unknown-parent groups, which are not modelled.
_UNKNOWN = re.compile(r"0+|-\d+|unknown", re.IGNORECASE)


def read_links(source: Path | pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every animal named, in no set order, with the index of its sire and of its dam (-1 if unknown)."""
    table = read_table(source, expect=_ANIMAL + _SIRE + _DAM, header=None)
    animal, *parents = _columns(table)
    cells = [table.text(column) if column else np.full(len(table), None) for column in parents]
    codes, ids = pd.factorize(np.concatenate([table.ids(animal, unique=False), *cells]))
    real = np.array([not _UNKNOWN.fullmatch(text) for text in ids], bool)
    codes = np.append(np.where(real, np.cumsum(real) - 1, -1), -1)[codes].reshape(3, -1)
    ids, animals, listed = ids[real], codes[0], codes[1:]
    if len(nameless := np.flatnonzero(animals < 0)):
        raise InputError(
            f"{table.place(nameless[0])}: the ID {table.text(animal)[nameless[0]]!r} stands for an unknown "
            "parent. Delete the row; with no header, the columns must be animal, sire, dam."
        )
    rows = np.empty(len(ids), np.int64)  # where each animal has its own row, or else is named as a parent
    for named in codes[::-1]:
        rows[named[named >= 0]] = np.flatnonzero(named >= 0)
    check_ids(ids, lambda k: table.place(rows[k]), unique=False)
    links = np.full((2, len(ids)), -1)
    links[:, animals] = listed
    if len(clash := np.flatnonzero((links[:, animals] != listed).any(axis=0))):
        places = "; ".join(map(table.place, np.flatnonzero(animals == animals[clash[0]])[:5]))
        raise InputError(f"{ids[animals[clash[0]]]!r} has different parents in {places}. Keep one row.")
    _refuse_loops(table, ids, links, rows)
    if len(both := ids[np.unique(links[0, (links[0] >= 0) & np.isin(links[0], links[1])])]):
        log.warning(f"{table.name} has {some(both)} both as a sire and as a dam, and is used as it stands.")
    return ids, links[0], links[1]


def _columns(table: Table) -> tuple[str, str | None, str | None]:
    """The columns of the animal, its sire and its dam. A table of two columns has one kind of parent."""
    columns = table.columns
    if len(columns) >= 3 and columns[:3] in (["1", "2", "3"], ["0", "1", "2"]):  # no header
        return columns[0], columns[1], columns[2]
    animal, sire, dam = table.find(*_ANIMAL) or columns[0], table.find(*_SIRE), table.find(*_DAM)
    if animal in (sire, dam) or [sire, dam].count(None) > (len(columns) == 2):
        raise InputError(
            f"{table.name} has the columns {some(columns)}. Give the pedigree a header with id, sire and dam."
        )
    return animal, sire, dam


def _refuse_loops(table: Table, ids: np.ndarray, links: np.ndarray, rows: np.ndarray) -> None:
    """A loop is a strongly connected component: animals that are all each other's ancestors."""
    role, calf = np.nonzero(links >= 0)
    parent = links[role, calf]
    graph = sparse.csr_array((np.ones(len(calf)), (calf, parent)), shape=(len(ids),) * 2)
    _, component = csgraph.connected_components(graph, connection="strong")
    loops: dict[int, list[str]] = {}
    for k in sorted(np.flatnonzero(component[calf] == component[parent]), key=lambda k: rows[calf[k]]):
        link = f"{ids[calf[k]]} has the {('sire', 'dam')[role[k]]} {ids[parent[k]]}"
        loops.setdefault(component[calf[k]], []).append(f"\n  {table.place(rows[calf[k]])}: {link}")
    if loops:
        listing = "".join(f"\nLoop {n}:{''.join(loop)}" for n, loop in enumerate(loops.values(), 1))
        raise InputError(
            f"{table.name} makes some animals their own ancestors. "
            f"In each loop, correct the wrong parent or set it to 0.{listing}"
        )
