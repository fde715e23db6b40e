"""Rates of change against known truths, on synthetic data: `python -m bench.change`."""

import logging
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import nibabel
import numpy as np
import pandas as pd
import typer
from scipy import ndimage

import zernike_gpu as zg
from zernike_gpu.classify import rates_of_change, run_stats, run_study
from zernike_gpu.classify.answers import ABOVE
from zernike_gpu.classify.confounds import Confound
from zernike_gpu.classify.flips import flip_tests
from zernike_gpu.classify.stats import feature_tests
from zernike_gpu.classify.targets import Contrast
from zernike_gpu.classify.vertices import Surface, vertex_tests
from zernike_gpu.formats.export import frame_columns, write_table
from zernike_gpu.kernels.device import CPU

from .populations import on_every_core

LOSS = 0.2
"""In mm a year."""
PLACE = np.array([0.0, 8.0, 5.5])
"""Of the loss, in mm from the left hippocampus's centre: on top, towards the front."""
_VERTICES = 200


class Design(NamedTuple):
    """Each pair is of the controls and the patients."""

    sizes: tuple[int, int]
    spans: tuple[tuple[float, float], tuple[float, float]]  # from and to, in years
    true_sd: tuple[float, float] = (0.04, 0.04)  # of the true rates. A scan's error is 0.15.
    has_confounds: bool = False

    def draw(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Each person's group, and the years between their two scans."""
        spans = [rng.uniform(*span, size) for span, size in zip(self.spans, self.sizes)]
        return np.repeat([0.0, 1.0], self.sizes), np.concatenate(spans)


_LONG, _SHORT = (2.0, 5.0), (0.5, 1.5)
DESIGNS = {
    "40 + 40, alike": Design((40, 40), ((1, 3), (1, 3))),
    "40 long + 40 short": Design((40, 40), (_LONG, _SHORT)),
    "60 long + 12 short": Design((60, 12), (_LONG, _SHORT)),
    "12 long + 60 short": Design((12, 60), (_LONG, _SHORT)),
    "12 long + 12 short": Design((12, 12), (_LONG, _SHORT)),
    "12 + 12, overlapping, age and sex": Design((12, 12), (_LONG, (1, 3)), has_confounds=True),
    "60 + 20, overlapping, age and sex": Design((60, 20), ((1, 5), (0.5, 3)), has_confounds=True),
    "60 + 20, patients' rates vary more": Design((60, 20), ((1, 5), (0.5, 3)), (0.04, 0.2)),
}


def _smooth_noise(rng: np.random.Generator, people: int) -> np.ndarray:
    noise = ndimage.gaussian_filter1d(rng.normal(size=(people, _VERTICES)), 1.5, axis=1)
    return noise / noise.std()


def findings(design: Design, seed: int, loss: float = 0.0) -> dict[str, float]:
    """Whether each kind of test finds anything. The scans' noise varies fourfold by place."""
    rng = np.random.default_rng([seed, 2])
    group, span = design.draw(rng)
    count, spread = len(group), span / np.sqrt(2)
    rates = np.take(design.true_sd, group.astype(int))[:, None] * _smooth_noise(rng, count)
    rates += np.geomspace(0.075, 0.3, _VERTICES) * _smooth_noise(rng, count) / spread[:, None]
    rates[:, 95:105] -= loss * group[:, None]
    nuisance = np.empty((count, 0))
    if design.has_confounds:
        age = rng.normal(70 + 4 * group, 7)
        rates -= 0.005 * (age[:, None] - 70)
        nuisance = np.column_stack([Confound("", "", age, None).basis(), rng.random(count) < 0.5])
    surfaces, features = (
        [Surface(rates, nuisance)],
        feature_tests(rates, Contrast("", group), nuisance),
    )
    (flipped,) = flip_tests(surfaces, group, spread, 199, rng, CPU)
    (permuted,) = vertex_tests(surfaces, group, np.zeros(count), 199, rng, CPU)
    return {
        "one feature": (features.p < 0.05).mean(),
        "any q": (features.q < 0.05).any(),
        "any vertex": flipped.p_fwe.min() <= 0.05,
        "any vertex, if permuted": permuted.p_fwe.min() <= 0.05,
    }


def noisy_scans(design: Design, seed: int) -> pd.DataFrame:
    """Two scans each, of people whose groups differ in nothing but their follow-up."""
    rng = np.random.default_rng([seed, 3])
    group, span = design.draw(rng)
    scans = pd.DataFrame(
        {
            "subject": np.repeat([f"sub-{number:03}" for number in range(len(group))], 2),
            "group": np.where(group, "AD", "CTR").repeat(2),
            "years": np.column_stack([0 * span, span]).ravel(),
        }
    )
    values = rng.normal(size=(len(group), 12)).repeat(2, axis=0) + rng.normal(
        0, 0.1, (len(scans), 12)
    )
    return scans.join(pd.DataFrame(values, columns=[f"h_zernike_{2 * n}_0" for n in range(12)]))


def called_better(design: Design, model: str, match: str | None, seed: int) -> bool:
    rates = rates_of_change(noisy_scans(design, seed))
    study = run_study(rates, "group", model=model, match=match, paper=False, device="cpu")
    return study.about["answers"][0]["verdict"] == ABOVE


def _aseg(rng: np.random.Generator, axes: np.ndarray, dent: float, shrinkage: float) -> np.ndarray:
    """Two tapering hippocampi in 1 mm voxels. The head never lies twice alike."""
    labels = np.zeros((48, 48, 20), np.uint8)
    for label, centre in ((17, 11.5), (53, 35.5)):
        offset = np.array([centre, 23.5, 9.5]) + rng.uniform(-0.5, 0.5, 3)
        points = np.moveaxis(np.indices(labels.shape), 0, -1) - offset
        girth = 1 + 0.2 * points[..., 1:2] / axes[1]
        scaled = points / (axes * np.where([True, False, True], girth, 1))
        radius = np.linalg.norm(scaled, axis=-1)
        outside = (radius - 1) * radius / np.linalg.norm(scaled / axes, axis=-1)  # Nearly in mm.
        local = np.exp(-((points - PLACE) ** 2).sum(-1) / (2 * 5**2)) if label == 17 else 0
        labels[outside + shrinkage + dent * local < 0] = label
    return labels


def write_study(folder: Path, people: int, loss: float, seed: int = 0) -> None:
    """A longitudinal FreeSurfer folder, `subjects`, and a table in ADNI's style, `clinical.csv`.

    Everyone has MCI at first. Every other person reaches dementia at two years, has one scan fewer,
    and loses `loss` mm a year at `PLACE`.
    """
    rng, visits = np.random.default_rng(seed), []
    for number in range(people):
        person, declines = f"999_S_{9000 + number}", number % 2
        axes = np.array([7.5, 20.0, 5.5]) * rng.normal(1, 0.03, 3)
        start = date(2010, 1, 1) + timedelta(int(rng.integers(1000)))
        about = {
            "AGE": round(rng.normal(73, 6), 1),
            "PTGENDER": ["Female", "Male"][number // 2 % 2],
        }
        for months in (0, 12, 24, 36, 48):
            code, days = (
                f"m{months}" if months else "bl",
                round(30.44 * months + rng.uniform(0, 20)),
            )
            visits.append(
                {
                    "PTID": person,
                    "VISCODE": code,
                    "EXAMDATE": start + timedelta(days),
                    "DX": "Dementia" if declines and months >= 24 else "MCI",
                    "AMYLOID": "positive" if declines else "negative",
                    **about,
                    "synthetic": "yes",
                }
            )
            if months in ((0, 36) if declines else (0, 24, 48)):
                labels = _aseg(rng, axes, loss * declines * days / 365.25, 0.02 * days / 365.25)
                mri = folder / "subjects" / f"{person}_{code}.long.{person}" / "mri"
                mri.mkdir(parents=True)
                nibabel.save(nibabel.MGHImage(labels, np.eye(4)), mri / "aseg.mgz")
    pd.DataFrame(visits).to_csv(folder / "clinical.csv", index=False)


def mapped(loss: float, seed: int) -> dict[str, float]:
    """From the label maps of 40 people to the tests at their vertices."""
    with TemporaryDirectory() as name:
        write_study(folder := Path(name), people=40, loss=loss, seed=seed)
        table = zg.extract(folder / "subjects", features="volume,surface", device="cpu")
        rates = rates_of_change(table, labels=folder / "clinical.csv")
    tests = run_stats(rates, "AMYLOID", permutations=999, device="cpu").tables["surface_tests"]
    found = tests[tests.p_fwe < 0.05].nsmallest(1, "difference_mm")
    return {
        "planted": loss,
        "vertices found": (tests.p_fwe < 0.05).sum(),
        "deepest, mm a year": found.difference_mm.min(),
        "its miss, mm": ((found[["x", "y", "z"]] - PLACE) ** 2).sum(axis=1).min() ** 0.5,
    }


def write_scans(folder: Path, scans: int, features: int) -> tuple[Path, Path]:
    """A table of five scans a person, and a table of their visits' dates."""
    rng, people = np.random.default_rng(0), scans // 5
    ids = np.repeat([f"{number // 9000:03}_S_{number % 9000:04}" for number in range(people)], 5)
    months = np.tile([0, 6, 12, 24, 36], people)
    days = rng.integers(3000, size=people).repeat(5) + 30 * months
    names = [f"hippocampus_zernike_{n}_0" for n in range(features)]
    table = pd.DataFrame(rng.normal(size=(len(ids), features)), columns=names)
    table.insert(0, "subject", [f"{who}_ses-M{month:03}" for who, month in zip(ids, months)])
    labels = pd.DataFrame({"PTID": ids, "VISCODE": [f"m{n:02}" if n else "bl" for n in months]})
    labels["EXAMDATE"], labels["DX"] = np.datetime64("2005-01-01") + days, "MCI"
    paths = folder / f"scans{scans}.csv", folder / f"visits{scans}.csv"
    write_table(paths[0], ".csv", [frame_columns(table)])
    labels.to_csv(paths[1], index=False)
    return paths


def main(draws: int = 1000, studies: int = 100) -> None:
    """`draws` are of each design for the tests, and `studies` for the models."""
    logging.disable(logging.INFO)
    maps = pd.DataFrame(mapped(loss, seed) for loss in (LOSS, 0.0) for seed in range(5))
    print(f"\nFrom label maps:\n{maps.round(2).to_string(index=False)}", flush=True)
    for loss, count in ((0.0, draws), (LOSS, draws // 10)):
        shares = {
            name: pd.DataFrame(on_every_core(partial(findings, design, loss=loss), range(count)))
            for name, design in DESIGNS.items()
        }
        table = pd.DataFrame({name: own.astype(float).mean() for name, own in shares.items()}).T
        print(f"\nFound, in % of {count:,} draws, with a loss of {loss} mm a year:")
        print((100 * table).round(1).to_string(), flush=True)
    print(f"\nCalled better than chance, of {studies} studies where only the follow-up differs:")
    for sizes in ((50, 50), (60, 15)):
        design = Design(sizes, ((1, 5), (0.5, 2.5)))
        for model, match in (("ridge", None), ("svm", None), ("dqda", None), ("dqda", "none")):
            draw = partial(called_better, design, model, match)
            share = np.mean(on_every_core(draw, range(studies)))
            print(f"  {sizes}, {model}{', not matched' if match else ''}: {share:.0%}", flush=True)


if __name__ == "__main__":
    typer.run(main)
