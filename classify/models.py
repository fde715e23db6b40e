"""Final models as they are stored. A file is checked once, when it is read."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from zernike_gpu import __version__
from zernike_gpu.errors import FileError
from zernike_gpu.formats.files import AnyPath
from zernike_gpu.formats.records import as_record, read_json
from zernike_gpu.kernels.device import HostArray

from .calibration import Calibration
from .covariates import Covariate
from .learners import LEARNERS, learner_named
from .learners.base import Learner
from .people import Row
from .predictors import Classifier, Inputs

MODEL_FORMAT: Literal[2] = 2
_KIND = "a model from `zernike-gpu classify`"
_FEWEST_TO_IDENTIFY = 5  # Features. Two people may well have the same two volumes.


@dataclass(frozen=True, kw_only=True)
class Model(Inputs):
    format: Literal["zernike-gpu model"] = "zernike-gpu model"
    format_version: Literal[1, 2]
    program_version: str = __version__
    model: str  # the learner's name
    contrast: str = ""
    feature_set: str = ""
    classes: tuple[str, str] | None  # the negative and the positive; None for a number
    covariates: list[Covariate]
    sites: Covariate | None = None  # that are harmonised
    categories: list[Covariate] = field(default_factory=list)  # whose indicators are features
    extraction: dict[str, dict[str, Any]]  # each feature's settings
    classifier: dict[str, Any]  # as its learner's `Classifier`
    calibration: Calibration | None = None
    trained_on: list[str] | None = None  # as `marks_of` gives them

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model not in [learner.name for learner in LEARNERS]:
            raise ValueError(f"its kind of model, {self.model!r}, is not known")
        if self.classes is None and not self.learner.regresses:
            raise ValueError("it has no classes")
        if len(self.slopes) != sum(len(each.columns) for each in self.covariates):
            raise ValueError("`slopes` does not have a row for each covariate")
        sites = len(self.harmonisation.shift) if self.harmonisation else 0
        if sites != (len(self.sites.columns) if self.sites else 0):
            raise ValueError("`harmonisation` does not have a row for each site")
        if not set(self.extraction) <= set(self.features):
            raise ValueError("`extraction` names a feature that it does not have")

    @property
    def learner(self) -> type[Learner]:
        return learner_named(self.model)


def load_model(source: AnyPath | Mapping[str, Any]) -> tuple[Model, Classifier]:
    """From a file, or from one of a `Study`'s models."""
    origin = "the model" if isinstance(source, Mapping) else Path(source)
    plain = dict(source) if isinstance(source, Mapping) else read_json(Path(source), _KIND)
    if not isinstance(plain, dict) or plain.get("format") != "zernike-gpu model":
        raise FileError(f"{origin}: it is not a model; name a file in a study's models folder")
    version = plain.get("format_version")
    if isinstance(version, int) and version > MODEL_FORMAT:
        raise FileError(f"{origin}: it is from a newer zernike-gpu; upgrade this one")
    model = as_record(plain, Model, origin, _KIND)
    classifier = as_record(model.classifier, model.learner.classifier, origin, _KIND)
    try:
        classifier.check(model.width)
    except ValueError as error:
        raise FileError(
            f"{origin}: it is corrupt, or not {_KIND} ({error}); copy or make it again"
        ) from None
    return model, classifier


def marks_of(row: Row, features: HostArray) -> list[str]:
    """Hashes by which a model knows a person again: of who they are, and of this very scan.

    They keep ids out of a file that may be passed on, though a guessed id can be checked.
    """
    texts = [key.encode(errors="replace") for key in (row.person, row.stated) if key]
    if len(np.unique(features)) >= _FEWEST_TO_IDENTIFY:
        texts.append(features.astype("<f4").tobytes())
    return [hashlib.blake2b(text, digest_size=6).hexdigest() for text in texts]
