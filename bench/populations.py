"""Synthetic tables whose truth is known, and many studies of them at once."""

import os
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from zernike_gpu.core.cores import usable_cores

Result = TypeVar("Result")

_FACTORS = 6
VOLUMES = ["left_hippocampus_volume_mm3", "right_hippocampus_volume_mm3"]


class Population(NamedTuple):
    """Each effect is the difference between the groups, in SDs."""

    volume: float = 0.0
    factor: float = 0.0  # in one of the factors that all descriptors share
    descriptor: float = 0.0  # in one descriptor's own noise
    descriptors: int = 30

    def features(self, rng: np.random.Generator, severity: np.ndarray) -> pd.DataFrame:
        count = len(severity)
        loadings = np.random.default_rng(0).normal(size=(_FACTORS, self.descriptors))
        factors = rng.normal(size=(count, _FACTORS))
        noise = rng.normal(size=(count, self.descriptors))
        factors[:, 0] += self.factor * severity
        noise[:, 0] += self.descriptor * severity
        size = rng.normal(size=count) - self.volume * severity
        volumes = 3500 + 400 * size[:, None] + rng.normal(0, 150, (count, 2))
        names = [f"hippocampus_zernike_{2 * n}_0" for n in range(self.descriptors)]
        values = np.hstack([0.5 * factors @ loadings + noise, volumes])
        return pd.DataFrame(values, columns=[*names, *VOLUMES])

    def cohort(self, rng: np.random.Generator, sizes: tuple[int, int]) -> pd.DataFrame:
        is_patient = np.repeat([0, 1], sizes)
        return labelled(self.features(rng, is_patient), np.where(is_patient, "AD", "CTR"))


def labelled(features: pd.DataFrame, group: np.ndarray) -> pd.DataFrame:
    return features.assign(subject=[f"sub-{n:05}" for n in range(len(group))], group=group)


def _quieten() -> None:
    threadpool_limits(1)
    os.environ["LOKY_MAX_CPU_COUNT"] = "1"  # So that each study takes one core.
    warnings.simplefilter("ignore")


def on_every_core(draw: Callable[[int], Result], seeds: Iterable[int]) -> list[Result]:
    with ProcessPoolExecutor(usable_cores(), initializer=_quieten) as pool:
        return list(pool.map(draw, seeds, chunksize=4))
