"""The result of an analysis, from which its files and its report are made."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from .columns import Column
from .template import Template

STUDY_FORMAT = 2
LEVEL = 0.05
"""Of every test. Intervals are at 1 - LEVEL."""


@dataclass
class Study:
    """What `classify` or `stats` found, or `predict` when it validates a model."""

    command: Literal["classify", "stats", "validation"]
    about: dict[str, Any]  # the answers, settings, counts and notes, as JSON holds them
    tables: dict[str, pd.DataFrame]  # by the name of their file, less ".csv"
    models: list[dict[str, Any]] = field(default_factory=list)
    columns: dict[str, Column] = field(default_factory=dict)  # what its features mean
    templates: dict[str, Template] = field(default_factory=dict)  # by the region of its maps
    report: Path | None = None  # where the page was written

    @property
    def results(self) -> pd.DataFrame:
        """The main table: `results`, or for `stats`, `feature_tests`."""
        return next(iter(self.tables.values()))
