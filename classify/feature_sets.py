"""A cohort's features as numbers, and its feature sets, the user's own included."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

import numpy as np

from zernike_gpu.core.columns import Column
from zernike_gpu.core.ids import ID_COLUMNS, VISIT_COLUMNS
from zernike_gpu.core.rates import PERCENT, SCANS, SPAN, SPREAD
from zernike_gpu.errors import SettingsError
from zernike_gpu.formats.tables import Table
from zernike_gpu.kernels.device import HostArray

from .covariates import Covariate, is_site, kind_of, read_covariate
from .modalities import FeatureSet, Modality, find_modalities, standard_sets
from .people import People

CONFOUNDS = "confounds"
"""The name of the baseline's feature set."""
_COLUMNS_LISTED = 60


class Features:
    """The columns that a model may be given. People must not be left out after this is made."""

    def __init__(self, people: People, reserved: Collection[str]) -> None:
        self._people, self._reserved = people, reserved
        self.columns = {
            name: column for name, column in people.columns.items() if name not in reserved
        }
        self.categories: list[Covariate] = []  # whose indicators are features
        self._numbers: dict[str, HostArray] = {}

    def numbers(self, name: str) -> HostArray:
        if name not in self._numbers:
            self._numbers[name] = self._people.numbers(name)
        return self._numbers[name]

    def matrix(self, names: Sequence[str], rows: HostArray | slice = slice(None)) -> HostArray:
        nothing = np.empty((len(self._people), 0))[rows]
        return np.column_stack([nothing, *(self.numbers(name)[rows] for name in names)])

    def filled(self, name: str) -> int:
        return int(np.isfinite(self.numbers(name)).sum())

    def sets(self, specs: Sequence[str], pools_volumes: bool, notes: list[str]) -> list[FeatureSet]:
        """The standard ones, and then those that the user defines as NAME=TERM,TERM."""
        modalities = find_modalities(self.columns.values(), self.filled, pools_volumes, notes)
        custom = [self._custom_set(spec, modalities, notes) for spec in specs]
        if len({each.name for each in custom}) < len(custom):
            raise SettingsError("two feature sets have the same name; rename one")
        sets = {each.name: each for each in [*standard_sets(modalities), *custom]}
        if not sets:
            raise self.none_known()
        return list(sets.values())

    def none_known(self) -> SettingsError:
        return SettingsError(
            "no column is a shape, volume, PET or texture feature with values; say which to "
            f"use, as in --feature-set 'volume=*HippoVol'. The columns are: {self._listing()}"
        )

    def named_by(self, spec: str) -> tuple[str, list[str]]:
        """A set's name and its columns, however few people have them."""
        name, terms = _parsed(spec)
        known = find_modalities(self.columns.values(), self.filled, pools_volumes=False, notes=[])
        columns: list[str] = []
        for term in terms:
            if not (own := self._modality(term, known).columns):
                raise self._no_match(name, term)
            columns += own
        return name, columns

    def _no_match(self, name: str, term: str) -> SettingsError:
        return SettingsError(
            f"feature set {name}: {term!r} matches no feature with values. Ids, the target "
            f"and covariates cannot be features. The columns are: {self._listing()}"
        )

    def _custom_set(self, spec: str, known: Sequence[Modality], notes: list[str]) -> FeatureSet:
        name, terms = _parsed(spec)
        modalities: list[Modality] = []
        taken: set[str] = set()
        for term in terms:
            modality = self._modality(term, known).well_filled(self.filled, notes)
            if not modality.columns:
                raise self._no_match(name, term)
            if (fresh := modality.only(lambda column: column not in taken)).columns:
                modalities.append(fresh)
            taken.update(modality.columns)
        return FeatureSet(name, tuple(modalities), custom=True)

    def _modality(self, term: str, known: Sequence[Modality]) -> Modality:
        """A pattern over the tables of features; or a modality's name; or a pattern over labels."""
        people = self._people
        if matched := self._matching(term, people.feature_tables):
            about_people = all(kind_of(column) or not is_number for column, is_number in matched)
            return replace(self._of_columns(term, matched), is_measured=not about_people)
        for modality in known:
            if modality.name in (term.casefold(), f"raw_{term.casefold()}"):
                return modality
        return replace(
            self._of_columns(term, self._matching(term, people.tables)), is_measured=False
        )

    def _matching(self, term: str, tables: Sequence[Table]) -> list[tuple[str, bool]]:
        """Each column that fits, and whether it holds numbers."""
        matched = {}
        for table in tables:
            names = self._candidates(table)
            fitting = [n for n in names if n == term or fnmatchcase(n.casefold(), term.casefold())]
            # A pattern that fits a volume's rate twice takes it once, as a percentage.
            twice = {name.removesuffix(f"_{PERCENT}") for name in fitting if name.endswith(PERCENT)}
            fitting = [name for name in fitting if name not in twice or name.endswith(PERCENT)]
            for name in fitting or [n for n in names if kind_of(n) == term.casefold()][:1]:
                is_empty = not table.is_numeric(name) and not any(table.categories(name))
                is_number = name in self.columns or table.is_numeric(name) or is_empty
                matched[name] = is_number and not is_site(name)
        return list(matched.items())

    def _of_columns(self, term: str, matched: list[tuple[str, bool]]) -> Modality:
        names = []
        for name, is_number in matched:
            if is_number:
                names.append(name)
                continue
            category = read_covariate(self._people, name, as_category=True)
            self._numbers.update(zip(category.columns, category.encode(self._people).T))
            if category not in self.categories:
                self.categories.append(category)
            names += category.columns
        unknown = Column("", "other", "other", None, "", block=term)
        columns = [self.columns.get(name) or replace(unknown, name=name) for name in names]
        return Modality.of(term, columns)

    def _candidates(self, table: Table) -> list[str]:
        """Its columns, less those that only say whose row it is."""
        ids = {self._people.id_column(table)}
        if any(each.cells is table and each.sidecar for each in self._people.features):
            ids |= {"person", "source", *VISIT_COLUMNS}
        if SPREAD in table.columns:
            ids |= {"first_scan", "gap_days", SCANS, SPAN, SPREAD}
        ids |= {name for name in table.columns if name.casefold() in ID_COLUMNS}
        return [name for name in table.columns if name not in ids and name not in self._reserved]

    def _listing(self) -> str:
        names = [name for table in self._people.tables for name in self._candidates(table)]
        listing = ", ".join(names[:_COLUMNS_LISTED])
        if len(names) > _COLUMNS_LISTED:
            listing += f" and {len(names) - _COLUMNS_LISTED:,} more"
        return listing


def _parsed(spec: str) -> tuple[str, list[str]]:
    name, _, text = (part.strip() for part in spec.partition("="))
    terms = [term.strip() for term in text.split(",") if term.strip()]
    if not name or not terms:
        raise SettingsError(f"feature set {spec!r} is not understood; write NAME=GLOB,GLOB")
    return name, terms
