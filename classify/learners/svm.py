"""The linear SVM of Mikhno et al., with its features and its C chosen within each split."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from zernike_gpu.classify import selection, solvers
from zernike_gpu.classify.designs import Designs
from zernike_gpu.classify.modalities import FeatureSet, Modality
from zernike_gpu.classify.predictors import Inputs, Linear
from zernike_gpu.classify.problem import Problem
from zernike_gpu.classify.selection import Picks
from zernike_gpu.kernels.device import Array, HostArray
from zernike_gpu.kernels.intercept import TIE
from zernike_gpu.kernels.samples import Samples

from .base import Fit, Learner

CS = np.logspace(-4, 2, 13)
INNER_FOLDS = 5


@dataclass(frozen=True, kw_only=True)
class SvmModel(Linear):
    C: float


class Arrangement:
    """A design for each permutation and then each split, with its people in their targets' places.

    The kernels keep one sign for each place, so the people move, and not their labels.
    """

    def __init__(self, designs: Designs, orders: HostArray) -> None:
        self.designs, self.device, self.orders = designs, designs.device, orders
        self.signs = 2 * designs.problem.target.values - 1
        self.weights = self._of_places(designs.splits.weights).astype(float)
        self.lots = self._of_places(designs.splits.lots)
        self._moves = len(orders) > 1 or (orders[0] != np.arange(orders.shape[1])).any()
        self._split = self.device.put(np.tile(np.arange(len(designs.splits)), len(orders)))
        self._people = self.device.put(orders.repeat(len(designs.splits), axis=0))

    def _of_places(self, array: HostArray) -> HostArray:
        return array[:, self.orders].swapaxes(0, 1).reshape(-1, array.shape[1])

    def by_place(self, array: Array) -> Array:
        """From an array of (splits, people, ...)."""
        return array[self._split[:, None], self._people] if self._moves else array

    def by_design(self, array: Array) -> Array:
        """From an array of (splits, ...)."""
        return array[self._split]

    def samples(self, weights: HostArray) -> Samples:
        return Samples.of(self.device, weights.reshape(-1, len(self.signs)), self.signs)

    def balanced(self, weights: HostArray) -> Samples:
        """With the same total weight, shared equally between the groups."""
        negative, positive = (
            (weights * (self.signs == side)).sum(-1, keepdims=True) for side in (-1, 1)
        )
        own = np.where(self.signs < 0, negative, positive)
        return self.samples(weights * (negative + positive) / (2 * own))

    def inner_folds(self) -> HostArray:
        """(designs, folds, places): who is tested. Each group is dealt evenly among the folds."""
        trains = self.weights > 0
        order = np.argsort(np.where(trains, self.signs, 3) + self.lots, axis=1)
        folds = np.where(trains, np.argsort(order, axis=1) % INNER_FOLDS, -1)
        tested: HostArray = folds[:, None] == np.arange(INNER_FOLDS)[:, None]
        return tested


class Svm(Learner):
    name = "svm"
    title = "a linear SVM"
    classifier = SvmModel
    threshold = TIE
    options = ("select", "max_features", "solver")

    def select(self, arrangement: Arrangement, balance: bool) -> dict[Modality, Picks]:
        designs = arrangement.designs
        samples = arrangement.samples(arrangement.weights)
        chosen = {}
        for modality, values in designs.values.items():
            if self.method.select == "forward":
                chosen[modality] = selection.forward(
                    designs.device,
                    values=arrangement.by_place(values),
                    varies=arrangement.by_design(designs.varies(modality)),
                    modality=modality,
                    share=arrangement.by_place(designs.share),
                    samples=samples,
                    balanced=balance,
                    most=self.method.max_features or selection.PAIR,
                )
                continue
            by_pca = self.method.select == "pca"
            picks = designs.components(modality) if by_pca else designs.everything(modality)
            chosen[modality] = picks._replace(
                values=arrangement.by_place(picks.values),
                which=arrangement.by_design(picks.which),
                priority=arrangement.by_design(picks.priority),
            )
        return chosen

    def most_features(self, feature_set: FeatureSet) -> int | None:
        if self.method.select == "forward" and not feature_set.custom:
            return self.method.max_features or selection.MOST_COMBINED
        return self.method.max_features

    def fit(self, designs: Designs, orders: HostArray) -> dict[FeatureSet, Fit]:
        arrangement = Arrangement(designs, orders)
        chosen = self.select(arrangement, balance=True)
        search = _SearchForC(arrangement, self.method.solver)
        return {
            each: _SvmFit(search, each, chosen, self.most_features(each))
            for each in designs.problem.sets
        }

    def working_bytes(self, problem: Problem) -> tuple[int, int]:
        widths = [features.shape[1] for features in problem.features.values()]
        inputs = 8 if self.method.select == "forward" else sum(widths)
        for_pca = max(widths) * sum(widths) if self.method.select == "pca" else 0
        for_grid = INNER_FOLDS * len(CS) * (3 + inputs)
        for_people = len(problem) * (2 * sum(widths) + inputs * len(problem.sets) + 50)
        return 8 * 3 * for_pca, 8 * (for_people + for_grid)

    def describe(self) -> str:
        most = self.method.max_features
        if self.method.select == "forward":
            features = (
                f"Up to {most or selection.PAIR} features of each modality were chosen by forward "
                "selection on the AUC of a logistic regression (a further PET region had to add "
                f"{selection.PET_GAIN}), and a model kept at most {most or selection.MOST_COMBINED}"
                + ("." if most else ", unless its feature set was user-defined.")
            )
        elif self.method.select == "pca":
            features = selection.PCA_METHOD + (f" A model kept at most {most}." if most else "")
        else:
            features = "Every feature was kept."
        return (
            f"A linear support vector machine ({self.method.solver} solver) was fitted, after "
            f"Mikhno et al. (2012). {features} The groups had equal total weight, and C was chosen "
            f"among {len(CS)} log-spaced values from {CS[0]:g} to {CS[-1]:g} by balanced accuracy "
            f"in {INNER_FOLDS} stratified folds of the training people."
        )


class _SearchForC:
    """The inner folds, which every feature set shares."""

    def __init__(self, arrangement: Arrangement, solver: solvers.Solver) -> None:
        self.arrangement, self.solver = arrangement, solver
        put, weights = arrangement.device.put, arrangement.weights
        tested = arrangement.inner_folds()
        self.inner = arrangement.balanced(weights[:, None] * ~tested)
        self.outer = arrangement.balanced(weights)
        self.tested, self.held_out = put(tested.reshape(-1, weights.shape[1])), put(weights == 0)
        sizes = [((weights > 0) & (arrangement.signs == side)).sum(1) for side in (-1, 1)]
        self.sizes = put(np.stack(sizes, axis=1).astype(float))  # (designs, groups)
        self.Cs = put(CS)

    def accuracies(self, designs: Array) -> Array:
        """(designs, values of C), balanced. NaN where a fit did not converge."""
        device, count = self.arrangement.device, len(designs)
        Cs = device.xp.tile(self.Cs, (count * INNER_FOLDS, 1))
        grid = solvers.fit(device, self.solver, designs, self.inner, Cs, self.tested)
        hits = grid.hits.reshape(count, INNER_FOLDS, len(CS), 2).sum(1)
        # In whole numbers, so that equal accuracies tie exactly and the smallest C wins.
        merit = (hits * self.sizes[:, None, ::-1]).sum(2) / (2 * self.sizes.prod(1, keepdims=True))
        failed = device.xp.isnan(grid.b).reshape(count, INNER_FOLDS, -1).any(1)
        return device.xp.where(failed, np.nan, merit)


class _SvmFit(Fit):
    def __init__(
        self,
        search: _SearchForC,
        feature_set: FeatureSet,
        chosen: dict[Modality, Picks],
        most: int | None,
    ) -> None:
        self.arrangement, self.feature_set = search.arrangement, feature_set
        self.device = device = search.arrangement.device
        self.parts = [chosen[modality] for modality in feature_set.modalities]
        self.picks = selection.combine(device.xp, self.parts, most)
        self.inner = search.accuracies(self.picks.values)
        self.C = search.Cs[device.xp.where(device.xp.isnan(self.inner), -1, self.inner).argmax(1)]
        w, b, _ = solvers.fit(
            device, search.solver, self.picks.values, search.outer, self.C[:, None], search.held_out
        )
        self.w, self.b = w[:, 0], b[:, 0]

    def scores(self, people: Array) -> Array:
        xp, orders = self.device.xp, self.arrangement.orders
        by_place = (self.picks.values * self.w[:, None]).sum(2) + self.b[:, None]
        places = self.device.put(np.argsort(orders, axis=1))[:, people]
        return xp.take_along_axis(by_place.reshape(len(orders), len(people), -1), places, 2)

    def stored(self) -> tuple[Inputs, SvmModel] | None:
        which, w, b, C = (
            self.device.get(array)[0] for array in (self.picks.which, self.w, self.b, self.C)
        )
        if np.isnan(b):
            return None
        inputs = self.arrangement.designs.inputs(self.feature_set, self.parts, which[which >= 0])
        return inputs, SvmModel(w=w[which >= 0].tolist(), b=float(b), C=float(C))

    def details(self) -> dict[str, pd.DataFrame]:
        get = self.device.get
        by_c = {
            "accuracy": np.nansum(get(self.inner), axis=0),
            "chosen": (get(self.C)[:, None] == CS).sum(0),
        }
        return {
            "selected": selection.frequencies(self.picks.names, get(self.picks.which)),
            "accuracy_by_c": pd.DataFrame(by_c, pd.Index(CS, name="C")),
        }

    def failures(self) -> int:
        return int(self.device.xp.isnan(self.inner).sum() + self.device.xp.isnan(self.b).sum())
