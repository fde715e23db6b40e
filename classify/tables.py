"""The rows that protocols add to a study's tables."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from .intervals import CONFIDENCE, Estimate


class Key(NamedTuple):
    """What a row is about."""

    contrast: str
    feature_set: str
    protocol: str
    model: str


@dataclass
class StudyTables:
    notes: list[str]
    _parts: dict[str, list[pd.DataFrame]] = field(
        default_factory=lambda: defaultdict(list, results=[])
    )

    def add(self, table: str, key: Key, columns: Mapping[str, Any]) -> None:
        """Each column is a list, an array or one value for all. The model comes last."""
        first = {"contrast": key.contrast, "feature_set": key.feature_set, "protocol": key.protocol}
        self._parts[table].append(pd.DataFrame({**first, **columns, "model": key.model}))

    def add_estimates(
        self,
        key: Key,
        estimates: Mapping[str, Estimate],
        kind: str | list[str] = CONFIDENCE,
        baseline: str | None = None,
    ) -> None:
        """To the results; or with a baseline, to the differences."""
        columns: dict[str, Any] = {} if baseline is None else {"baseline": baseline}
        columns["metric"] = list(estimates)
        columns.update(zip(Estimate._fields, map(list, zip(*estimates.values()))))
        columns["interval_kind"] = kind
        self.add("results" if baseline is None else "differences", key, columns)

    def add_test(
        self, key: Key, test: str, metric: str, observed: float, permutations: int, p: float
    ) -> None:
        row = {"metric": metric, "observed": observed, "permutations": permutations, "p": p}
        self.add("p_values", key, {"test": [test], **row})

    def frames(self) -> dict[str, pd.DataFrame]:
        return {
            name: pd.concat(parts, ignore_index=True)
            for name, parts in self._parts.items()
            if parts
        }
