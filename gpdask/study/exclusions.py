"""The list of every animal and SNP that a study leaves out."""

from typing import Any

import pandas as pd

COLUMNS = ["kind", "id", "trait", "reason"]


class Exclusions:
    def __init__(self) -> None:
        self._parts = [pd.DataFrame(columns=COLUMNS, dtype=str)]

    def add(self, kind: str, ids: Any, reason: Any, trait: str | None = None) -> None:
        """List animals or SNPs, for one trait or for all."""
        if len(ids):
            self._parts.append(
                pd.DataFrame({"kind": kind, "id": ids, "trait": trait, "reason": reason}, dtype=str)
            )

    def table(self) -> pd.DataFrame:
        return pd.concat(self._parts, ignore_index=True).drop_duplicates(ignore_index=True)
