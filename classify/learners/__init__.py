"""The models that a study can fit. A new one is a module here, and a line in `LEARNERS`."""

from zernike_gpu.errors import SettingsError

from . import dqda, ridge, svm
from .base import Learner

LEARNERS: list[type[Learner]] = [
    ridge.Ridge,
    svm.Svm,
    dqda.Dqda,
]


def learner_named(name: str) -> type[Learner]:
    for learner in LEARNERS:
        if learner.name == name:
            return learner
    known = ", ".join(learner.name for learner in LEARNERS)
    raise SettingsError(f"model is {name!r}; choose among {known}")
