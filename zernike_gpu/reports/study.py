"""The report of a study: one page, and its figures as files."""

from typing import NamedTuple

from zernike_gpu.core.study import Study

from .view import StudyView

_FIGURES = {
    "classify": "estimates roc scores predictions holdout permutations selection effect_map "
    "accuracy_by_c accuracy_by_c_paper permutations_loocv surface_pattern trajectories",
    "stats": "stats_volcano stats_effect_map stats_surface stats_surface_volume_adjusted "
    "stats_trajectories",
    "validation": "roc scores predictions calibration trajectories",
}


class Report(NamedTuple):
    page: str
    figures: dict[str, bytes]  # by their path in the study's folder


def figure_files(command: str) -> list[str]:
    """Every path that a figure of this command may have.

    >>> figure_files("stats")[:2]
    ['figures/stats_volcano.svg', 'figures/stats_volcano.pdf']
    """
    names = _FIGURES[command].split()
    return [f"figures/{name}.{suffix}" for name in names for suffix in ("svg", "pdf")]


def build(study: Study) -> Report:
    """The page of a study, which holds its figures, and each figure as SVG and as PDF.

    Args:
        study: From `run_study` or `run_stats`, or that of a validation.

    >>> from zernike_gpu.classify import run_stats
    >>> from zernike_gpu.synthetic import volume_table
    >>> list(build(run_stats(volume_table(seed=0), target="group")).figures)
    ['figures/stats_volcano.svg', 'figures/stats_volcano.pdf']
    """
    # Matplotlib takes 0.4 s to load, which a study that writes no folder is spared.
    from .contents import Picture, page_of
    from .figures import draw
    from .page import data_uri, svg
    from .pdfs import pdfs

    view = StudyView(study)
    figures, files, pictures = draw(view), {}, {}
    for name, figure in figures.items():
        files[f"figures/{name}.svg"] = drawn = svg(figure).encode()
        pictures[name] = Picture(data_uri(drawn), figure.get_figwidth())
    for name, content in zip(figures, pdfs(list(figures.values()))):
        files[f"figures/{name}.pdf"] = content
    return Report(page_of(view, pictures), files)
