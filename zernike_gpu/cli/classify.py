"""The commands that work on tables of features."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

from . import options
from .terminal import progress_bar, say, show

if TYPE_CHECKING:
    from zernike_gpu.classify import Study

_REASONS_SHOWN, _NAMES_SHOWN = 10, 5

Features = Annotated[list[Path], Argument(metavar="TABLE...", help="Tables of features.")]
Folder = Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder for results.")]
Target = Annotated[str, Option(metavar="COLUMN", help="The column with the groups, or a number.")]
Labels = Annotated[
    Path | None, Option(metavar="TABLE", help="Groups and covariates, if not with the features.")
]
Id = Annotated[str | None, Option("--id", metavar="COLUMN", help="The column that holds the ids.")]
Person = Annotated[
    str | None, Option(metavar="COLUMN", help="Says who each row is. It overrules ids and shapes.")
]
Visit = Annotated[
    str | None, Option(metavar="first|last|NAME", help="Which of a person's rows to take.")
]
Within = Annotated[
    int,
    Option(metavar="DAYS", help="The most between a scan and the labels that it joins by time."),
]
Converts = Annotated[
    str | None,
    Option(metavar="A:B", help="Of those in A at their first scan, ask who reaches B. Needs --by."),
]
By = Annotated[float | None, Option(metavar="YEARS", help="By when they must reach it.")]
Time = Annotated[
    str | None,
    Option(metavar="COLUMN", help="When each visit was. [default: dates, days, ages or codes]"),
]
TimeUnit = Annotated[
    Literal["days", "weeks", "months", "years"] | None,
    Option(help="What that column's numbers count."),
]
Contrasts = Annotated[
    list[str] | None,
    Option(
        "--contrast",
        metavar="A:B",
        help="Two groups, the positive one second; + merges. Repeat for more. [default: all pairs]",
    ),
]
Covariates = Annotated[
    list[str] | None, Option(metavar="LIST", help="Columns to adjust for, such as age,sex,site.")
]
Match = Annotated[
    list[str] | None,
    Option(
        metavar="LIST",
        help="Further confounds. Age, sex, site, scanner, voxel size and stream are found unasked, "
        "unless the list has 'none'.",
    ),
]
Seed = Annotated[int, Option(help="Fixes every random draw, on every device.")]
FeatureSets = Annotated[
    list[str] | None,
    Option(
        "--feature-set",
        metavar="NAME=GLOB,GLOB",
        help="A further set, of columns or modalities. Repeat for more.",
    ),
]


def classify(
    features: Features,
    target: Target,
    output: Folder,
    labels: Labels = None,
    id_column: Id = None,
    person: Person = None,
    visit: Visit = None,
    within: Within = 365,
    converts: Converts = None,
    by: By = None,
    time: Time = None,
    time_unit: TimeUnit = None,
    contrasts: Contrasts = None,
    covariates: Covariates = None,
    match: Match = None,
    feature_sets: FeatureSets = None,
    harmonise: Annotated[
        str | None, Option(metavar="COLUMN", help="Remove these sites' differences with ComBat.")
    ] = None,
    holdout: Annotated[
        str | None, Option(metavar="COLUMN", help="Also leave each of these sites out in turn.")
    ] = None,
    model: Annotated[
        list[str] | None,
        Option(
            metavar="LIST",
            help="ridge, svm or dqda; several are compared on the same folds. [default: ridge; or "
            "svm, with any of the next three options]",
        ),
    ] = None,
    select: Annotated[
        Literal["forward", "pca", "none"] | None,
        Option(help="How the SVM's features are chosen. [default: forward]"),
    ] = None,
    max_features: Annotated[
        int | None, Option(help="The most in one SVM or discriminant. [default: the paper's rule]")
    ] = None,
    solver: Annotated[
        Literal["batched", "cuml", "sklearn"] | None,
        Option(help="Who fits the SVMs. [default: batched]"),
    ] = None,
    permutations: Annotated[
        int | None, Option(help="For a p value. [default: none, but 199 for DQDA's loocv]")
    ] = None,
    paper: Annotated[
        bool, Option("--paper/--no-paper", help="Run the published protocol too, for comparison.")
    ] = True,
    resamples: Annotated[int, Option(help="That protocol's bootstrap resamples.")] = 100,
    seed: Seed = 0,
    device: options.Device = "auto",
    jobs: options.Jobs = None,
) -> None:
    """Predict a group or a number from features, and score the models on held-out people.

    \b
    Example:
      zernike-gpu classify features.csv --labels participants.tsv --target group -o study
    """
    from zernike_gpu.classify import run_study

    with progress_bar("feature sets") as progress:
        study = run_study(
            features,
            target,
            output,
            labels=labels,
            id_column=id_column,
            person=person,
            visit=visit,
            within=within,
            converts=converts,
            by=by,
            time=time,
            time_unit=time_unit,
            contrasts=contrasts,
            covariates=covariates,
            match=match,
            harmonise=harmonise,
            holdout=holdout,
            feature_sets=feature_sets,
            model=model,
            select=select,
            max_features=max_features,
            permutations=permutations,
            paper=paper,
            resamples=resamples,
            seed=seed,
            solver=solver,
            device=device,
            jobs=jobs,
            progress=progress,
        )
    _conclude(study)


def stats(
    features: Features,
    target: Target,
    output: Folder,
    labels: Labels = None,
    id_column: Id = None,
    person: Person = None,
    visit: Visit = None,
    within: Within = 365,
    converts: Converts = None,
    by: By = None,
    time: Time = None,
    time_unit: TimeUnit = None,
    contrasts: Contrasts = None,
    covariates: Covariates = None,
    match: Match = None,
    feature_sets: FeatureSets = None,
    feature: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Fit logistic models of this feature, with and without age."),
    ] = None,
    permutations: Annotated[
        int, Option(help="To correct the tests at a surface's vertices.")
    ] = 9999,
    seed: Seed = 0,
    device: options.Device = "auto",
    jobs: options.Jobs = None,
) -> None:
    """Test each feature between groups or against a number, and map where surfaces differ.

    \b
    Example:
      zernike-gpu stats features.csv --labels participants.tsv --target group -o stats
    """
    from zernike_gpu.classify import run_stats

    study = run_stats(
        features,
        target,
        output,
        labels=labels,
        id_column=id_column,
        person=person,
        visit=visit,
        within=within,
        converts=converts,
        by=by,
        time=time,
        time_unit=time_unit,
        contrasts=contrasts,
        covariates=covariates,
        match=match,
        feature_sets=feature_sets,
        logistic=feature,
        permutations=permutations,
        seed=seed,
        device=device,
        jobs=jobs,
    )
    _conclude(study)


def _conclude(study: "Study") -> None:
    from zernike_gpu.reports.summary import summarise

    say_notes(study.about["notes"], study.about["left_out"])
    show(summarise(study))
    say(f"wrote {study.report}")


def say_notes(notes: Sequence[str], left_out: Mapping[str, Sequence[str]]) -> None:
    for note in notes:
        say(f"note: {note}")
    reasons = list(left_out.items())
    for reason, who in reasons[:_REASONS_SHOWN]:
        names = ", ".join(who[:_NAMES_SHOWN])
        if len(who) > _NAMES_SHOWN:
            names += f" and {len(who) - _NAMES_SHOWN:,} more"
        say(f"left out, {reason}: {names}")
    if further := reasons[_REASONS_SHOWN:]:
        say(f"left out for other reasons: {sum(len(who) for _, who in further):,}")


def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A file in a study's models folder.")],
    features: Features,
    output: Annotated[Path, Option("--output", "-o", metavar="TABLE", help="For the predictions.")],
    labels: Labels = None,
    id_column: Id = None,
    trust_settings: Annotated[
        bool, Option("--trust-settings", help="Accept a table that has lost its sidecar.")
    ] = False,
    target: Annotated[
        str | None,
        Option(metavar="COLUMN", help="The truth, against which to validate the model."),
    ] = None,
    contrast: Annotated[
        str | None, Option(metavar="A:B", help="This cohort's names for the model's groups.")
    ] = None,
    person: Person = None,
    visit: Visit = None,
    within: Within = 365,
    converts: Converts = None,
    by: By = None,
    time: Time = None,
    time_unit: TimeUnit = None,
    match: Match = None,
    new_people: Annotated[
        bool, Option("--new-people", help="Nobody here trained the model, whatever their ids.")
    ] = False,
) -> None:
    """Score new people with a stored model, or validate it on another cohort.

    \b
    Examples:
      zernike-gpu predict study/models/CTR_vs_AD__shape.json new.csv -o predictions.csv
      zernike-gpu predict MODEL new.csv --labels new.tsv --target group -o predictions.csv
    """
    from zernike_gpu import classify
    from zernike_gpu.reports.summary import answers_text

    frame = classify.predict(
        model,
        features,
        output,
        labels=labels,
        id_column=id_column,
        trust_settings=trust_settings,
        target=target,
        contrast=contrast,
        person=person,
        visit=visit,
        within=within,
        converts=converts,
        by=by,
        time=time,
        time_unit=time_unit,
        match=match,
        new_people=new_people,
    )
    written = f"wrote {len(frame):,} rows to {output}"
    if frame.prediction.dtype.kind != "f":
        counts = frame.prediction.value_counts()
        written += ": " + ", ".join(f"{count:,} {name}" for name, count in counts.items())
    say(written)
    if validation := frame.attrs.get("validation"):
        say_notes(validation["notes"], validation["left_out"])
        show(answers_text(validation["answers"]))
        say(f"wrote {validation['report']}")
    if lacking := frame.prediction.isna().sum():
        say(f"{lacking:,} have no prediction; the column 'note' says why")
        raise Exit(1)
