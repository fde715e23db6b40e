"""Leaving each site out in turn: how a model does at a place where it was not trained."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from zernike_gpu.kernels.device import HostArray

from .bootstrap import Bootstrap
from .comparison import Comparison
from .contrasts import FEWEST
from .problem import Draw
from .roc import roc
from .splits import Splits
from .tables import StudyTables
from .targets import Contrast

HOLDOUT = "holdout"
_POOLED_WIDENING = 2**0.5  # Each site also trains the others' models, which doubles the variance.


def hold_out(
    comparison: Comparison, sites: HostArray, names: Sequence[str], tables: StudyTables
) -> None:
    """`sites` gives each person's, as a position in `names`."""
    problem, target = comparison.problem, comparison.problem.target
    tested = []
    for site in np.unique(sites).astype(int):
        if target.without(sites == site).smaller >= FEWEST:
            tested.append(site)
        else:
            tables.notes.append(
                f"{target.name}: {names[site]} was not held out, since under {FEWEST} of a group "
                "would be left to train on"
            )
    if not tested:
        return
    rng = problem.rng(Draw.HOLDOUT)
    splits = Splits.of(rng, sites != np.array(tested)[:, None])
    filled = splits.held_out >= 0
    scores = {}
    for feature_set, result in comparison.evaluation(splits).results().items():
        scores[feature_set] = np.full(len(problem), np.nan)
        scores[feature_set][splits.held_out[filled]] = result.scores[filled]

    pooled = np.flatnonzero(np.isin(sites, tested))
    groups = {HOLDOUT: pooled}
    groups |= {f"{HOLDOUT}:{names[site]}": np.flatnonzero(sites == site) for site in tested}
    for protocol, rows in groups.items():
        widening = _POOLED_WIDENING if protocol == HOLDOUT and len(tested) > 1 else 1
        expected = None if comparison.expected is None else comparison.expected[rows]
        bootstrap = Bootstrap.of(target.take(rows), expected, rng, widening)
        threshold = comparison.learner.threshold
        metrics = {each: bootstrap.measure(own[rows], threshold) for each, own in scores.items()}
        for each in comparison.reported:
            tables.add_estimates(comparison.key(each, protocol), bootstrap.estimates(metrics[each]))
        if protocol == HOLDOUT:
            for (baseline, theirs), (each, ours) in combinations(metrics.items(), 2):
                differences = bootstrap.differences(ours, theirs)
                key = comparison.key(each, HOLDOUT)
                tables.add_estimates(key, differences, baseline=baseline.name)

    for each in comparison.reported:
        scored = pooled[~np.isnan(scores[each][pooled])]
        if isinstance(target, Contrast) and np.ptp(target.values[scored]):
            curve = roc(scores[each][scored], target.values[scored])
            tables.add("roc", comparison.key(each, HOLDOUT), curve)
