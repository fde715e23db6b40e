"""A stored model, scored against the truth in another cohort."""

import numpy as np

from zernike_gpu.core.study import Study
from zernike_gpu.errors import SettingsError
from zernike_gpu.kernels.device import CPU

from . import methods
from .answers import Answer, answer_of_validation
from .bootstrap import Bootstrap
from .calibration import calibration_curve, calibration_estimates
from .cohort import Cohort, CohortOptions
from .contrasts import FEWEST
from .demographics import table_1
from .intervals import CONFIDENCE
from .models import Model
from .predictors import Classifier
from .roc import roc
from .scoring import Scored
from .tables import Key, StudyTables
from .targets import Contrast, Target

EXTERNAL, TRAINING = "external", "training"


def validate(
    model: Model,
    classifier: Classifier,
    options: CohortOptions,
    trust_settings: bool,
    new_people: bool,
) -> Study:
    """Those who trained the model are left out. If that is nearly all, there is no verdict."""
    cohort = Cohort(options, is_measurement=model.classes is None)
    people, (target,) = cohort.people, cohort.targets
    scored = Scored.of(model, classifier, people, trust_settings)
    for row in target.rows:
        if scored.notes[row]:
            people.note(people.rows[row], scored.notes[row])
    target = target.without(np.isnan(scored.scores))
    if target.smaller < FEWEST:
        raise SettingsError(
            f"only {target.smaller} of one group could be scored, and a validation needs {FEWEST}. "
            f"The others have {next(filter(None, scored.notes))}; fill that in"
        )

    if model.trained_on is None:
        cohort.notes.append(
            "the model does not record who trained it, so that could not be checked; run classify "
            "again for one that does"
        )
    trained = scored.trained_the_model & ~np.isnan(target.values) & (not new_people)
    is_external = target.without(trained).smaller >= FEWEST
    if is_external:
        target = target.without(trained)
        for row in np.flatnonzero(trained):
            people.note(people.rows[row], "trained the model")

    tables = StudyTables(cohort.notes)
    key = Key(target.name, model.feature_set, EXTERNAL if is_external else TRAINING, model.model)
    answer = _score(cohort, scored, target, key, tables, int(trained.sum()))
    frames = tables.frames()
    frames["table_1"] = table_1(cohort, [target])
    frames["left_out"] = people.left_out_table()
    frames |= cohort.tables()
    about = cohort.described()
    about["answers"] = [answer.described()]
    about["sizes"] = [{"contrast": target.name, "feature_set": model.feature_set, **target.sizes}]
    about["trained_the_model"] = int(trained.sum())
    about |= methods.of_validation(cohort, model, answer)
    return Study("validation", about, frames, columns=cohort.features.columns)


def _score(
    cohort: Cohort, scored: Scored, target: Target, key: Key, tables: StudyTables, trained: int
) -> Answer:
    model, rows, matching = scored.model, target.rows, cohort.matching(target)
    own, scores = target.take(rows), scored.scores[rows]
    bootstrap = Bootstrap.of(own, matching.expected(own, CPU), np.random.default_rng(0))
    estimates = bootstrap.estimates(bootstrap.measure(scores, model.learner.threshold))
    subjects = [cohort.people.rows[row].name for row in rows]
    if isinstance(own, Contrast):
        called = scores > model.learner.threshold
        columns = {
            "is_positive": own.values.astype(int),
            "score": scores,
            "called_positive": called.astype(float),
        }
        tables.add("roc", key, roc(scores, own.values))
    else:
        columns = {"observed": own.values, "score": scores}
    if model.calibration and isinstance(own, Contrast):
        columns["probability"] = model.calibration.probability(scores)
        estimates |= calibration_estimates(model.calibration.log_odds(scores), own.values)
        curve = calibration_curve(columns["probability"], own.values)
        tables.add("calibration", key, {str(name): column for name, column in curve.items()})
    tables.add("scores", key, {"subject": subjects, **columns})
    is_external = key.protocol == EXTERNAL
    tables.add_estimates(key, estimates, CONFIDENCE if is_external else "optimistic")
    return answer_of_validation(cohort, own, matching, key, estimates, trained, is_external)
