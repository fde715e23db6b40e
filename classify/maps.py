"""Where on a surface the target shows: tests at every vertex, and a model's pattern."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from zernike_gpu.core.rates import SPREAD, has_surface_rates
from zernike_gpu.core.template import Template
from zernike_gpu.formats.gifti import map_bytes, surface_bytes
from zernike_gpu.kernels.device import Device, HostArray

from .cohort import Cohort
from .contrasts import FEWEST
from .distances import Distances, distances_of
from .flips import flip_tests
from .folder import file_stems
from .problem import Draw
from .targets import Target
from .vertices import Surface, VertexTests, vertex_tests

VOLUME_ADJUSTED = "volume_adjusted_"
"""Starts the columns of the tests that allow for the region's volume."""
_OF_TESTS = ("difference_mm", "t", "p_fwe")
TEST_MAPS = (*_OF_TESTS, *(VOLUME_ADJUSTED + name for name in _OF_TESTS))
PATTERN = "pattern_mm"
_SECONDS_PER_PRODUCT = 2e-10


@dataclass(frozen=True)
class Maps:
    cohort: Cohort
    regions: dict[str, Distances]

    @classmethod
    def of(cls, cohort: Cohort) -> Self:
        return cls(cohort, distances_of(cohort.people, cohort.notes))

    @property
    def templates(self) -> dict[str, Template]:
        return {region: own.template for region, own in self.regions.items()}

    @property
    def are_rates(self) -> bool:
        return has_surface_rates(self.cohort.people.columns.values())

    def core_seconds(self, permutations: int) -> float:
        """About how long one CPU core takes over every target's tests."""
        people = sum(len(target.rows) for target in self.cohort.targets)
        vertices = sum(len(template.vertices) for template in self.templates.values())
        return _SECONDS_PER_PRODUCT * people * vertices * permutations

    def _places(self) -> pd.DataFrame:
        """A row for each vertex of each region."""
        frames = []
        for region, template in self.templates.items():
            places = {"region": region, "vertex": range(len(template.vertices))}
            frames.append(pd.DataFrame(places | dict(zip("xyz", template.vertices.T))))
        return pd.concat(frames, ignore_index=True)

    def with_every_region(self, target: Target) -> Target | None:
        """One permutation serves all regions, so they need the same people. None if too few are."""
        people = self.cohort.people
        for region, own in self.regions.items():
            lacking = np.isnan(own.values[:, 0])
            for row in np.flatnonzero(lacking & ~np.isnan(target.values)):
                people.note(people.rows[row], f"no surface of {region}", f"{target.name} surface")
            target = target.without(lacking)
        if target.smaller >= FEWEST:
            return target
        self.cohort.notes.append(
            f"{target.name} has no map: only {target.smaller} of one group have every surface"
        )
        return None

    def tests(self, target: Target, permutations: int, seed: int, device: Device) -> pd.DataFrame:
        """With the covariates and the confounds; and then with each region's volume too."""
        cohort, rows = self.cohort, target.rows
        own, matching = target.take(rows), cohort.matching(target)
        if matching.inseparable:
            return pd.DataFrame()
        nuisance, strata = cohort.regressors(rows).values, np.zeros(len(rows))
        if (expected := matching.expected(own, device)) is not None:
            nuisance = np.hstack([nuisance, matching.terms()])
            strata = matching.strata(expected, np.random.default_rng([seed, Draw.STRATA]))

        plain = [Surface(each.values[rows], nuisance) for each in self.regions.values()]
        adjusted = [
            Surface(surface.distances, np.column_stack([nuisance, self._size(region, rows)]))
            for region, surface in zip(self.regions, plain)
        ]
        table = self._places()
        for prefix, surfaces in (("", plain), (VOLUME_ADJUSTED, adjusted)):
            rng = np.random.default_rng([seed, Draw.PERMUTATIONS])
            if self.are_rates:
                found = flip_tests(
                    surfaces, own.values, self._spread(rows), permutations, rng, device
                )
            else:
                found = vertex_tests(surfaces, own.values, strata, permutations, rng, device)
            joined = VertexTests(*map(np.concatenate, zip(*found)))
            for name, values in zip(_OF_TESTS, joined):
                table[prefix + name] = values
        return table

    def _spread(self, rows: HostArray) -> HostArray:
        """Without its column, all weigh alike."""
        people = self.cohort.people
        spread = people.numbers(SPREAD)[rows] if people.find(SPREAD) == SPREAD else np.zeros(0)
        return spread if len(spread) and (spread > 0).all() else np.ones(len(rows))

    def _size(self, region: str, rows: HostArray) -> HostArray:
        """The region's volume; or without one, its mean distance, which rises in step with it."""
        features, own = self.cohort.features, self.regions[region]
        for name, column in self.cohort.people.columns.items():
            if (column.region, column.quantity) == (region, "volume_mm3"):
                volumes: HostArray = features.numbers(name)[rows]
                if np.isfinite(volumes).all():
                    return volumes
        return np.asarray(own.values[rows] @ own.template.areas)

    def pattern(self, rows: HostArray, scores: HostArray) -> pd.DataFrame:
        """How far each vertex moves with one SD of a linear model's score (Haufe et al., 2014).

        A model's own weights also serve to cancel noise, and so say little of where the effect is.
        """
        standard = (scores - scores.mean()) / (scores.std() or np.inf)
        slopes = [standard @ own.values[rows] / len(rows) for own in self.regions.values()]
        return self._places().assign(**{PATTERN: np.concatenate(slopes)})

    def _files(
        self, folder: str, contrasts: Sequence[str], maps: Sequence[str]
    ) -> Iterator[tuple[str, str, str | None, str | None]]:
        """Each one's name and region; and for a map, its contrast and column."""
        for region, region_stem in zip(self.regions, file_stems(self.regions)):
            yield f"{folder}/{region_stem}.surf.gii", region, None, None
            for contrast, stem in zip(contrasts, file_stems(contrasts)):
                for name in maps:
                    yield f"{folder}/{stem}__{region_stem}__{name}.func.gii", region, contrast, name

    def file_names(self, folder: str, maps: Sequence[str]) -> list[str]:
        return [name for name, *_ in self._files(folder, self._contrasts, maps)]

    def files(self, folder: str, maps: Sequence[str], table: pd.DataFrame) -> Mapping[str, bytes]:
        """In GIfTI: each template, and these columns of the table."""
        files, parts = {}, dict(iter(table.groupby(["contrast", "region"])))
        for name, region, contrast, column in self._files(folder, self._contrasts, maps):
            if column is None:
                template = self.regions[region].template
                files[name] = surface_bytes(template.vertices, template.faces)
            elif (contrast, region) in parts:
                files[name] = map_bytes(parts[contrast, region][column].to_numpy(), column)
        return files

    @property
    def _contrasts(self) -> list[str]:
        return [target.name for target in self.cohort.targets]
