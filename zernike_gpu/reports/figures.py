"""Which figures a study has."""

from matplotlib.figure import Figure

from . import curves, effects, forests, scores
from .page import house_style
from .panels import write
from .surfaces import surface_figures
from .trajectories import trajectories
from .view import StudyView


def draw(view: StudyView) -> dict[str, Figure]:
    """By the name of their files, leaving out those for which the study has nothing."""
    with house_style():
        figures = {name: figure for name, figure in _candidates(view).items() if figure}
        figures |= surface_figures(view)
        if view.about["synthetic"]:  # A figure travels without its page.
            for figure in figures.values():
                write(figure, 0.03, 0.03, "Synthetic data", size=6, color="#666666")
    return figures


def _candidates(view: StudyView) -> dict[str, Figure | None]:
    if view.study.command == "stats":
        return {
            "stats_volcano": effects.volcano(view),
            "stats_effect_map": effects.effect_map(view),
            "stats_trajectories": trajectories(view),
        }
    of_scores = {
        "roc": curves.roc(view),
        "scores": scores.by_group(view),
        "predictions": scores.predictions(view),
        "trajectories": trajectories(view),
    }
    if view.study.command == "validation":
        return of_scores | {"calibration": curves.calibration(view)}
    return of_scores | {
        "estimates": forests.estimates(view),
        "holdout": forests.holdout(view),
        "permutations": forests.permutations(view, view.protocol),
        "selection": forests.selection(view),
        "effect_map": effects.effect_map(view),
        "accuracy_by_c": curves.accuracy_by_c(view, view.protocol),
        "accuracy_by_c_paper": curves.accuracy_by_c(view, "paper"),
        "permutations_loocv": forests.permutations(view, "loocv"),
    }
