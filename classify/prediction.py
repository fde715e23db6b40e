"""`predict`: a stored model on new people."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from zernike_gpu.core.times import TimeUnit
from zernike_gpu.errors import SettingsError
from zernike_gpu.formats.export import check_format, frame_columns, write_table
from zernike_gpu.formats.feature_table import TableSource
from zernike_gpu.formats.files import AnyPath, check_outputs, replacing, sidecar_of

from .cohort import CohortOptions, Names, Tables, as_wrong_call, files_among, listed, tables_of
from .conversion import Conversion
from .folder import StudyFolder
from .joining import WITHIN
from .models import load_model
from .people import People
from .scoring import Scored
from .timeline import TimeOptions


def predict(
    model: AnyPath | Mapping[str, Any],
    features: Tables,
    output: AnyPath | None = None,
    *,
    labels: TableSource | None = None,
    id_column: str | None = None,
    trust_settings: bool = False,
    target: str | None = None,
    contrast: str | None = None,
    person: str | None = None,
    visit: str | None = None,
    within: float = WITHIN,
    converts: str | None = None,
    by: float | None = None,
    time: str | None = None,
    time_unit: TimeUnit | None = None,
    match: Names = None,
    new_people: bool = False,
) -> pd.DataFrame:
    """Score every row of some tables with a stored model, and validate it if there is a target.

    Args:
        model: A file in a study's `models` folder, or one of a `Study`'s `models`.
        features: One or more tables of features, as files or DataFrames.
        output: Where to write the predictions too. A validation's files then go beside it, in
            the folder `NAME_validation`.
        labels: A table with the model's covariates or the target, if the features lack them.
        id_column: The column of ids, if it has no usual name.
        trust_settings: Accept a table that has lost its sidecar.
        target: The column with the truth, against which to validate the model.
        contrast: This cohort's names for the model's groups, as in "CN:Dementia".
        person: As for `run_study`, in a validation.
        visit: Likewise.
        within: How many days may lie between a scan and a row of labels that it joins by time.
        converts: As for `run_study`, to validate a model of who converts; as are the next three.
        by: Within how many years.
        time: The column that says when each visit was.
        time_unit: What its numbers count.
        match: As for `run_study`, in a validation.
        new_people: Nobody here trained the model, even if their ids are those of people who did.

    Returns:
        `subject`, `prediction`, `score`, `note` and, for a calibrated model, `probability`. A row
        that lacks a value has no prediction, and a note. With a target, `attrs["validation"]`
        holds the `answers`, the rows of the `results`, the `notes` and the path of the `report`.

    >>> from zernike_gpu.classify import run_study
    >>> from zernike_gpu.synthetic import volume_table
    >>> study = run_study(volume_table(seed=0), target="group", paper=False, device="cpu")
    >>> new = volume_table(seed=1, first_id=100)
    >>> predict(study.models[0], new).prediction.tolist()[:3]
    ['CTR', 'CTR', 'CTR']
    >>> predict(study.models[0], new, target="group").attrs["validation"]["answers"][0]["verdict"]
    'better than chance'
    """
    if target is None and (
        contrast or person or visit or match or new_people or converts or by or time
    ):
        raise SettingsError(
            "--contrast, --converts, --person, --visit, --match and --new-people are for a "
            "validation; name the column with the truth in --target"
        )
    sources = tables_of(features)
    inputs = files_among(*sources, labels)
    inputs += [sidecar_of(path) for path in inputs]
    if not isinstance(model, Mapping):
        inputs.append(Path(model))
    table, folder = None if output is None else Path(output), None
    if table:
        check_format(table)
        check_outputs([table], inputs)
    if table and target:
        folder = StudyFolder(table.with_name(f"{table.stem}_validation"), "validation", inputs)
        folder.check()

    with as_wrong_call():
        stored, classifier = load_model(model)
        people = People(sources, labels, id_column, within=within)
        frame = Scored.of(stored, classifier, people, trust_settings).table()
    for index in np.flatnonzero(people.unlabelled & frame.prediction.isna()):
        frame.loc[index, "note"] = people.why_unlabelled(people.rows[index])

    if target is not None:
        from .validation import validate

        classes = "" if converts else ":".join(stored.classes or ())
        options = CohortOptions(
            features=sources,
            target=target,
            labels=labels,
            id_column=id_column,
            person=person,
            visit=visit,
            within=within,
            conversion=Conversion.of(converts, by),
            time=TimeOptions(time, time_unit),
            contrasts=listed(contrast or classes) if stored.classes else [],
            match=listed(match, ","),
            matches_follow_up=stored.learner.sees_variances,
        )
        with as_wrong_call():
            study = validate(stored, classifier, options, trust_settings, new_people)
        if folder:
            folder.write(study)
        frame.attrs["validation"] = {
            "answers": study.about["answers"],
            "results": study.results.to_dict("records"),
            "notes": study.about["notes"],
            "left_out": study.about["left_out"],
            "report": study.report,
        }
    if table:
        with replacing(table) as (draft,):
            write_table(draft, table.suffix, [frame_columns(frame)])
    return frame
