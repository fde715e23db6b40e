"""Every target and feature set of a cohort, under each learner and protocol."""

import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from zernike_gpu.core.study import Study
from zernike_gpu.errors import SettingsError
from zernike_gpu.formats.surfaces import SURFACE
from zernike_gpu.kernels.device import Device
from zernike_gpu.kernels.selection import select_device

from . import methods
from .answers import answer_of_models, headline_set
from .cohort import Cohort
from .comparison import Comparison, comparisons
from .demographics import table_1
from .effects import effects
from .final import stored_models
from .folder import model_files
from .holdout import hold_out
from .learners.base import Learner
from .learners.ridge import Ridge
from .maps import PATTERN, Maps
from .modalities import FeatureSet
from .models import load_model
from .nested import Nested
from .papers import PAPERS
from .provenance import settings_of
from .scoring import Scored
from .tables import StudyTables
from .targets import Contrast, Target

logger = logging.getLogger("zernike_gpu")

_PATTERNS = "patterns"
_STILL_CONFOUNDED = 0.1
"""Over chance. If the confounds alone do so well once matched, the matching has failed."""
_PERMUTATIONS_PER_FIT = 20  # So many take as long as the result, whose preparation they share.
_SECONDS_PER_PAPER = 0.15  # For one set of a small cohort.


@dataclass
class Analysis:
    cohort: Cohort
    learners: list[Learner]
    specs: list[str]
    with_papers: bool
    request: str | Device
    cores: int
    progress: Callable[[float, float], None]
    models: list[dict[str, Any]] = field(default_factory=list)
    sizes: dict[tuple[str, str], dict[str, int]] = field(default_factory=dict)
    patterns: list[pd.DataFrame] = field(default_factory=list)
    done: int = 0

    def __post_init__(self) -> None:
        """Everything that can refuse the call comes here, before the work."""
        cohort, first = self.cohort, self.cohort.targets[0]
        self.tables = StudyTables(cohort.notes)
        self.papers: dict[str, Learner] = {}  # by protocol: whose feature sets it takes
        self.sets: dict[Learner, list[FeatureSet]] = {}
        for learner in self.learners:
            if not isinstance(first, Contrast) and not learner.regresses:
                raise SettingsError(
                    f"{first.name} is a number, which {learner.name} cannot predict; use --model "
                    "ridge, or make groups of it with --contrast"
                )
            if self.with_papers and isinstance(first, Contrast):
                self.papers.setdefault(learner.paper, learner)
            self.sets[learner] = cohort.features.sets(
                self.specs, learner.pools_volumes, cohort.notes
            )
        every_set = [each for sets in self.sets.values() for each in sets]
        self.columns = list(dict.fromkeys(name for each in every_set for name in each.columns))
        self.maps = Maps.of(cohort)
        self.extraction = settings_of(cohort.people.features, self.columns)
        self.total = len(cohort.targets) * len(every_set)
        self.model_files = model_files(
            (target.name, each.name, learner.name)
            for learner, sets in self.sets.items()
            for target in cohort.targets
            for each in sets
        )
        self.device = select_device(self.request, self._core_seconds() / self.cores)

    def _core_seconds(self) -> float:
        """About how long one CPU core would take."""
        targets, seconds = self.cohort.targets, 0.0
        people = sum(len(target.rows) for target in targets)
        for learner, sets in self.sets.items():
            cells = people * sum(len(each.columns) for each in sets)
            repeats = 1 + (learner.method.permutations or 0) / _PERMUTATIONS_PER_FIT
            seconds += cells * learner.seconds_per_cell * repeats
            if learner.paper in self.papers:
                seconds += len(targets) * len(sets) * _SECONDS_PER_PAPER
        return seconds

    def file_names(self) -> list[str]:
        """Of those that `files` may give."""
        return [*self.model_files.values(), *self.maps.file_names(_PATTERNS, [PATTERN])]

    def files(self, study: Study) -> dict[str, bytes]:
        """The models, and any patterns as GIfTI."""
        files = {}
        for model in study.models:
            name = self.model_files[model["contrast"], model["feature_set"], model["model"]]
            files[name] = json.dumps(model, indent=1, allow_nan=False).encode() + b"\n"
        if self.patterns:
            files |= self.maps.files(_PATTERNS, [PATTERN], study.tables["surface_pattern"])
        return files

    def run(self) -> Study:
        cohort = self.cohort
        headlines = [own for target in cohort.targets if (own := self._study_target(target))]
        if not headlines:
            raise SettingsError(
                f"nothing can be run: {cohort.notes[-1]}; fill the gaps in the table"
            )
        tables = self.tables.frames()
        answers = [answer_of_models(cohort, own, tables) for own in headlines]
        tables["effects"] = self._effects()
        if self.patterns:
            tables["surface_pattern"] = pd.concat(self.patterns, ignore_index=True)
        tables["table_1"] = table_1(cohort, cohort.targets)
        tables["left_out"] = cohort.people.left_out_table()

        about = cohort.described()
        names = ",".join(learner.name for learner in self.learners)
        about["device"] = str(self.device)
        about["method"] = {"model": names, **asdict(self.learners[0].method)}
        about["answers"] = [answer.described() for answer in answers]
        about["sizes"] = [
            {"contrast": contrast, "feature_set": name, **sizes}
            for (contrast, name), sizes in self.sizes.items()
        ]
        protocols = [name for name in self.papers if (tables["results"].protocol == name).any()]
        about |= methods.of_models(
            cohort, self.learners, protocols, answers, str(self.device), bool(self.patterns)
        )
        return Study(
            "classify", about, tables, self.models, cohort.features.columns, self.maps.templates
        )

    def _study_target(self, target: Target) -> list[Comparison]:
        """Returns the comparisons of the first learner, from which the answer comes."""
        by_learner = {
            learner: list(comparisons(self.cohort, target, sets, learner, self.device))
            for learner, sets in self.sets.items()
        }
        first = self.learners[0]
        if not by_learner[first]:
            return []
        baseline = self._baseline(by_learner[first])
        if baseline and _is_still_confounded(baseline):
            baseline = None
            for learner, own in by_learner.items():
                by_learner[learner] = [each.unmatched() for each in own]

        earlier: list[Nested] = []
        for own in by_learner.values():
            latest = [self._cross_validate(comparison) for comparison in own]
            for nested in latest:
                for other in earlier:
                    nested.report_against(self.tables, other)
            earlier += latest
        if baseline:
            baseline.report(self.tables)
            self._count(baseline.comparison)
        for protocol, learner in self.papers.items():
            paper = PAPERS[protocol]
            for each in by_learner[learner]:
                own_learner = paper.learner(learner.method)
                paper.run(replace(each.only(each.reported), learner=own_learner), self.tables)
        return by_learner[first]

    def _baseline(self, own: Sequence[Comparison]) -> Nested | None:
        """Ridge on the confounds alone, for the people of the headline."""
        headline = headline_set([each for comparison in own for each in comparison.reported])
        comparison = next(each for each in own if headline in each.reported)
        if not comparison.matching.confounds:
            return None
        return Nested(comparison.of_confounds(Ridge(comparison.learner.method)))

    def _cross_validate(self, comparison: Comparison) -> Nested:
        cohort, target, sets = self.cohort, comparison.problem.target, comparison.reported
        people = " v ".join(f"{size:,}" for size in target.sizes.values())
        names = ", ".join(each.name for each in sets)
        logger.info("%s, %s, by %s: %s", target.name, people, comparison.learner.name, names)

        def advance(share: float) -> None:
            self.progress(self.done + share * len(sets), self.total)

        nested = Nested(comparison)
        nested.report(self.tables)
        if count := comparison.learner.method.permutations:
            nested.permute(self.tables, count, advance)
        if cohort.holdout:
            sites = cohort.sites_of(cohort.holdout)
            hold_out(comparison, sites.values[comparison.rows], sites.levels or [], self.tables)
        for model in stored_models(cohort, nested, self.extraction):
            self.models.append(model)
            if self.maps.regions and (model["feature_set"], model["model"]) == (
                SURFACE,
                Ridge.name,
            ):
                self._add_pattern(model, comparison)
        self._count(comparison)
        advance(1)
        self.done += len(sets)
        return nested

    def _add_pattern(self, model: dict[str, Any], comparison: Comparison) -> None:
        scored = Scored.of(*load_model(model), self.cohort.people, trust_settings=True)
        pattern = self.maps.pattern(comparison.rows, scored.scores[comparison.rows])
        pattern.insert(0, "contrast", comparison.problem.target.name)
        self.patterns.append(pattern)

    def _count(self, comparison: Comparison) -> None:
        target = comparison.problem.target
        for each in comparison.reported:
            self.sizes.setdefault((target.name, each.name), target.sizes)

    def _effects(self) -> pd.DataFrame:
        """These describe everyone in a contrast, and play no part in any model."""
        frames = []
        for target in self.cohort.targets:
            rows = target.rows
            values = self.cohort.features.matrix(self.columns, rows)
            found = effects(values, target.take(rows), self.cohort.regressors(rows).values)
            columns = {"feature": self.columns, "effect_size": np.asarray(found.effect_size)}
            frames.append(pd.DataFrame({"contrast": target.name, **columns}))
        return pd.concat(frames, ignore_index=True)


def _is_still_confounded(baseline: Nested) -> bool:
    comparison = baseline.comparison
    if comparison.expected is None:
        return False
    matched = baseline.estimates(comparison.reported[0])[comparison.deciding_metric]
    chance = comparison.problem.target.chance
    return matched.low > chance and matched.estimate > chance + _STILL_CONFOUNDED
