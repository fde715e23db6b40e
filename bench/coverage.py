"""How often the 95% intervals hold the truth: `python -m bench.coverage`.

The truth is the score of the study's own final model on many new people of the same population.
"""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Annotated

import numpy as np
import pandas as pd
import typer
from sklearn.metrics import (
    balanced_accuracy_score,
    mean_absolute_error,
    r2_score,
    roc_auc_score,
)

from zernike_gpu.classify import run_study
from zernike_gpu.classify.models import load_model

from .populations import Population, labelled, on_every_core

POPULATIONS = {
    "no effect": Population(),
    "volume": Population(volume=1.0),
    "one descriptor": Population(volume=0.4, descriptor=1.8),
    "strong": Population(volume=1.0, factor=1.6),
}
SIZES = [(20, 20), (48, 19), (100, 100)]
BOTH, VOLUME = "shape+raw_volume", "raw_volume"
_NEW_PEOPLE = 10_000
_CHANCE = {"auc": 0.5, "balanced_accuracy": 0.5, "r": 0.0}


def _scores(stored: dict, people: pd.DataFrame) -> tuple[np.ndarray, float]:
    model, classifier = load_model(stored)
    inputs = model.transform(people[model.features].to_numpy(), np.empty((len(people), 0)))
    return classifier.score(inputs), model.learner.threshold


def _true_metrics(stored: dict, people: pd.DataFrame, truth: np.ndarray) -> dict[str, float]:
    scores, threshold = _scores(stored, people)
    if stored["classes"]:
        return {
            "auc": roc_auc_score(truth, scores),
            "balanced_accuracy": balanced_accuracy_score(truth, scores > threshold),
        }
    return {
        "r": np.corrcoef(truth, scores)[0, 1],
        "r2": r2_score(truth, scores),
        "mae": mean_absolute_error(truth, scores),
    }


def covered(
    seed: int,
    population: Population,
    sizes: tuple[int, int],
    model: str = "ridge",
    protocol: str = "nested",
    is_number: bool = False,
) -> dict[str, bool]:
    """For one study: whether each interval of shape with volume, and of its gain, holds."""
    rng = np.random.default_rng([seed, *sizes])
    if is_number:
        truth, severity = rng.normal(0, 0.5, _NEW_PEOPLE), rng.normal(0, 0.5, sum(sizes))
        cohort = labelled(population.features(rng, severity), severity)
    else:
        truth, cohort = np.arange(_NEW_PEOPLE) % 2, population.cohort(rng, sizes)
    holdout = None
    if protocol == "holdout":
        cohort["site"], holdout = rng.choice(list("ABCDE"), len(cohort)), "site"
    study = run_study(
        cohort, "group", model=model, holdout=holdout, paper=False, seed=seed, device="cpu"
    )
    people = population.features(rng, truth)
    true = {
        each["feature_set"]: _true_metrics(each, people, truth)
        for each in study.models
        if each["feature_set"] in (BOTH, VOLUME)
    }
    if not (population.volume or population.factor or population.descriptor):
        for metrics in true.values():  # These are then known exactly.
            metrics |= {name: _CHANCE[name] for name in metrics if name in _CHANCE}
    own = "feature_set == @BOTH and protocol == @protocol"
    results = study.results.query(own).set_index("metric")
    gains = study.tables["differences"].query(f"{own} and baseline == @VOLUME").set_index("metric")
    alone = study.results.query("feature_set == @VOLUME and protocol == @protocol").set_index(
        "metric"
    )
    first, value = next(iter(true[VOLUME].items()))
    found = {f"{first} of volume": bool(alone.low[first] <= value <= alone.high[first])}
    for metric, value in true[BOTH].items():
        gain = value - true[VOLUME][metric]
        found[metric] = bool(results.low[metric] <= value <= results.high[metric])
        found[f"gain in {metric}"] = bool(gains.low[metric] <= gain <= gains.high[metric])
    return found


def _cells(draws: int, **options) -> Iterator[pd.Series]:
    for (name, population), sizes in product(POPULATIONS.items(), SIZES):
        draw = partial(covered, population=population, sizes=sizes, **options)
        shares = 100 * pd.DataFrame(on_every_core(draw, range(draws))).mean()
        yield shares.rename(f"{name}, {sizes[0]} + {sizes[1]}")


STUDIES = {
    "ridge": {"model": "ridge"},
    "svm": {"model": "svm"},
    "dqda": {"model": "dqda"},
    "regression": {"is_number": True},
    "holdout": {"protocol": "holdout"},
}


def main(
    studies: Annotated[list[str] | None, typer.Argument(help=", ".join(STUDIES))] = None,
    draws: Annotated[int, typer.Option(help="For each population and size.")] = 100,
) -> None:
    """The target is 93-97% on average, and nowhere under 87%."""
    sound = True
    for name in studies or STUDIES:
        cells = pd.DataFrame(_cells(draws, **STUDIES[name]))
        meets = bool(93 <= cells.mean(axis=None) <= 97 and cells.min(axis=None) >= 87)
        cells.loc["mean"], cells.loc["worst"] = cells.mean(), cells.min()
        print(f"{name}: {'meets' if meets else 'MISSES'} its target")
        print(cells.round(1).to_string(), end="\n\n", flush=True)
        sound &= meets
    raise typer.Exit(0 if sound else 1)


if __name__ == "__main__":
    typer.run(main)
