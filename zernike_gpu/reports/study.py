"""The report of a study: one page, and its figures as files."""

from typing import NamedTuple

from zernike_gpu.core.study import Study


class Report(NamedTuple):
    page: str
    figures: dict[str, bytes]  # by their path in the study's folder


def figure_files(command: str) -> list[str]:
    """Every path that a figure of this command may have."""
    return []


def build(study: Study) -> Report:
    return Report("", {})
