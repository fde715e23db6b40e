"""The descriptors and the studies' final models, as scikit-learn estimators."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from .classify.evaluation import final_models
from .classify.learners import dqda, ridge, svm
from .classify.learners.base import Learner
from .classify.modalities import FeatureSet, Modality, find_modalities
from .classify.problem import Method, Problem, Select
from .classify.scaling import Regressors
from .classify.solvers import Solver
from .classify.targets import Contrast
from .core.columns import Column, descriptor_quantity
from .core.ids import ID_COLUMNS, PERSON_COLUMNS, VISIT_COLUMNS
from .errors import SettingsError, ShapeError, ZernikeError
from .formats.records import as_plain
from .formats.sidecar import checked_sidecar, meanings
from .kernels.device import HostArray
from .kernels.selection import select_device
from .moments.api import descriptor_indices, descriptors
from .moments.settings import Mode, Precision, Scale, Settings
from .shapes.mask import Mask
from .shapes.mesh import Mesh

_NOT_FEATURES = {*ID_COLUMNS, *PERSON_COLUMNS, *VISIT_COLUMNS}


class ZernikeDescriptors(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """From a sequence of `Mask` and `Mesh` to their descriptors. It learns nothing.

    Args:
        order: As for `descriptors`, as are `scale`, `precision`, `mode` and `device`.
        region: Starts each feature's name, as in `extract`'s table.

    >>> cube = Mask(np.ones((8, 8, 8), bool))
    >>> transformer = ZernikeDescriptors(order=2, region="cube", device="cpu")
    >>> transformer.fit_transform([cube]).shape, transformer.get_feature_names_out()[-1]
    ((1, 4), 'cube_zernike_2_2')
    """

    def __init__(
        self,
        order: int = 20,
        *,
        scale: Scale = "gyration",
        precision: Precision = "float64",
        mode: Mode = "surface",
        region: str = "roi",
        device: str = "auto",
    ) -> None:
        self.order, self.scale, self.precision, self.mode = order, scale, precision, mode
        self.region, self.device = region, device

    def fit(self, X: Iterable[Mask | Mesh], y: Any = None) -> Self:
        Settings(self.order, self.scale, self.precision, self.mode)
        return self

    def transform(self, X: Iterable[Mask | Mesh]) -> HostArray:
        """(shapes, descriptors). `X` may also be a table with one column of shapes."""
        if isinstance(X, Mask | Mesh):
            raise ShapeError("expected a sequence of shapes; put the one shape in a list")
        if getattr(X, "shape", ())[1:] == (1,):
            X = np.asarray(X)[:, 0]
        return descriptors(
            X, self.order, self.device, scale=self.scale, precision=self.precision, mode=self.mode
        )

    def get_feature_names_out(self, input_features: Any = None) -> HostArray:
        quantities = [descriptor_quantity(n, ell) for n, ell in descriptor_indices(self.order)]
        return np.array([Column.named("shape", self.region, q).name for q in quantities], object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = tags.input_tags.two_d_array = False
        tags.input_tags.one_d_array = True
        return tags


class _StudyClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Poses X and y as a study's problem, and keeps that study's final model."""

    _learner: ClassVar[type[Learner]]
    _fewest: ClassVar[int]  # in a class
    columns: Sequence[str] | None
    device: str
    random_state: Any

    def fit(self, X: Any, y: Any) -> Self:
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        options = {name: getattr(self, name) for name in self._learner.options}
        learner = self._learner(Method(seed=seed, **options))

        sidecar = None
        if isinstance(X, pd.DataFrame) and "sidecar" in X.attrs:
            sidecar = checked_sidecar(X.attrs["sidecar"], "attrs['sidecar'] of X")
        X, y = validate_data(self, _numbers_of(X), y, dtype=np.float64, ensure_all_finite=False)
        classes, is_positive = self._classes(y)
        names = self._names(X.shape[1])
        place = {name: index for index, name in enumerate(names)}
        values = dict(zip(names, X.T))
        feature_set = _feature_set(values, meanings(names, sidecar), learner.pools_volumes)
        _check_finite(X, [place[name] for name in feature_set.columns], names)

        rows = np.argsort(is_positive, kind="stable")
        problem = Problem(
            target=Contrast("y", is_positive[rows].astype(float)),
            sets=[feature_set],
            features={
                each: np.column_stack([values[name][rows] for name in each.columns])
                for each in feature_set.modalities
            },
            covariates=Regressors.of([], len(rows)),
            seed=seed,
        )
        if not (fitted := final_models(problem, learner, select_device(self.device))[feature_set]):
            raise ZernikeError("the fit did not converge; use solver='batched'")
        self._inputs, self._classifier = fitted
        self.classes_ = classes
        self.model_ = {"model": learner.name, **as_plain(self._inputs)}
        self.model_["classifier"] = as_plain(self._classifier)
        self.modalities_ = {each.name: list(each.columns) for each in feature_set.modalities}
        self.support_ = np.array([place[name] for name in self._inputs.features], int)
        return self

    def _names(self, count: int) -> list[str]:
        if hasattr(self, "feature_names_in_"):
            return list(self.feature_names_in_)
        if self.columns is None:
            return [f"x{index}" for index in range(count)]
        if len(self.columns) != count:
            raise SettingsError(f"columns has {len(self.columns)} names, and X {count} columns")
        return list(map(str, self.columns))

    def _classes(self, y: HostArray) -> tuple[HostArray, HostArray]:
        check_classification_targets(y)
        classes, which, counts = np.unique(y, return_inverse=True, return_counts=True)
        if len(classes) > 2:
            raise SettingsError(
                f"Only binary classification is supported. y has {len(classes)} classes; keep two, "
                "or wrap this in OneVsOneClassifier, with columns=X.columns"
            )
        if len(classes) < 2:
            raise SettingsError(f"y has only one class, {classes[0]}; give samples of two")
        if counts.min() < self._fewest:
            raise SettingsError(
                f"class {classes[counts.argmin()]} has only {counts.min()} sample(s); "
                f"give at least {self._fewest} of each"
            )
        return classes, which

    def _scores(self, X: Any) -> HostArray:
        check_is_fitted(self, "model_")
        X = validate_data(
            self, _numbers_of(X), dtype=np.float64, ensure_all_finite=False, reset=False
        )
        names = self._names(X.shape[1])
        candidates = {name for own in self.modalities_.values() for name in own}
        _check_finite(X, [index for index, name in enumerate(names) if name in candidates], names)
        inputs = self._inputs.transform(X[:, self.support_], np.empty((len(X), 0)))
        return self._classifier.score(inputs)

    def predict(self, X: Any) -> HostArray:
        is_positive = self._scores(X) > self._learner.threshold
        labels: HostArray = self.classes_[is_positive.astype(int)]
        return labels

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


class RidgeClassifier(_StudyClassifier):
    """The final model of `classify`: scaling, a search for the penalty, and a fit.

    After `fit`, `model_` is the model, `support_` the positions of its columns among
    `feature_names_in_`, and `modalities_` their candidates.

    Args:
        columns: The names of X's columns, for when it arrives as an array. It does inside
            `OneVsOneClassifier`, and its modalities would otherwise be lost.
        device: "auto", "cuda" or "cpu".
        random_state: The command's `--seed`.

    >>> from zernike_gpu.synthetic import volume_table
    >>> table = volume_table(seed=0)
    >>> list(RidgeClassifier(device="cpu").fit(table, table.group).modalities_)
    ['raw_volume']
    """

    _learner = ridge.Ridge
    _fewest = 2

    def __init__(
        self, *, columns: Sequence[str] | None = None, device: str = "auto", random_state: Any = 0
    ) -> None:
        self.columns, self.device, self.random_state = columns, device, random_state

    def decision_function(self, X: Any) -> HostArray:
        """The score, which is positive for `classes_[1]`."""
        return self._scores(X)


class SvmClassifier(_StudyClassifier):
    """The final model of `classify --model svm`: scaling, selection, a search for C, and a fit.

    Args:
        select: "forward", "pca" or "none".
        max_features: The most inputs to the SVM.
        solver: "batched", "sklearn" or "cuml".
        columns: As for `RidgeClassifier`, as are the other parameters and the attributes.

    >>> X, y = [[0.0], [1.0], [4.0], [5.0]], ["a", "a", "b", "b"]
    >>> SvmClassifier(device="cpu").fit(X, y).predict([[0.5], [6.0]]).tolist()
    ['a', 'b']
    """

    _learner = svm.Svm
    _fewest = 2  # Each inner fold must leave both classes to train on.

    def __init__(
        self,
        *,
        select: Select = "forward",
        max_features: int | None = None,
        solver: Solver = "batched",
        columns: Sequence[str] | None = None,
        device: str = "auto",
        random_state: Any = 0,
    ) -> None:
        self.select, self.max_features, self.solver = select, max_features, solver
        self.columns, self.device, self.random_state = columns, device, random_state

    def decision_function(self, X: Any) -> HostArray:
        """The signed margin, which is positive for `classes_[1]`."""
        return self._scores(X)


class DqdaClassifier(_StudyClassifier):
    """The final model of `classify --model dqda`: scaling, PCA, selection and the discriminants.

    Args:
        max_features: The most inputs to one discriminant.
        columns: As for `RidgeClassifier`, as are the other parameters and the attributes.

    >>> X, y = [[0.0], [1.0], [2.0], [7.0], [8.0], [9.0]], [0, 0, 0, 1, 1, 1]
    >>> DqdaClassifier(device="cpu").fit(X, y).predict_proba([[4.5]]).round(3).tolist()
    [[0.5, 0.5]]
    """

    _learner = dqda.Dqda
    _fewest = 3  # Each part of the larger class must keep two, so that one can be left out.

    def __init__(
        self,
        *,
        max_features: int | None = None,
        columns: Sequence[str] | None = None,
        device: str = "auto",
        random_state: Any = 0,
    ) -> None:
        self.max_features, self.columns = max_features, columns
        self.device, self.random_state = device, random_state

    def predict_proba(self, X: Any) -> HostArray:
        """(samples, 2), under equal priors. They are not calibrated."""
        positive = self._scores(X)
        return np.column_stack([1 - positive, positive])


def _numbers_of(X: Any) -> Any:
    """A table of features without its ids and its text. Anything else is left as it is."""
    if not isinstance(X, pd.DataFrame) or not meanings(map(str, X.columns), None):
        return X
    numeric = X.select_dtypes(["number", "bool"])
    return numeric[[name for name in numeric if str(name).casefold() not in _NOT_FEATURES]]


def _check_finite(X: HostArray, used: list[int], names: list[str]) -> None:
    """Columns that are no features, such as a mesh's `qc_touches_edge`, may be empty."""
    if len(faults := np.argwhere(~np.isfinite(X[:, used]))):
        row, column = faults[0]
        raise SettingsError(
            f"X has NaN or infinity in row {row} of {names[used[column]]}; leave that row out"
        )


def _feature_set(
    values: dict[str, HostArray], known: dict[str, Column], pools_volumes: bool
) -> FeatureSet:
    """Every modality that the study finds, and one more of the columns that it does not know."""

    def filled(name: str) -> int:
        return int(np.isfinite(values[name]).sum())

    modalities = find_modalities(known.values(), filled, pools_volumes, notes=[])
    others = [name for name in values if name not in known or not modalities]
    if others:
        modalities.append(Modality("other", "other", tuple(others)))
    return FeatureSet("all", tuple(modalities))
