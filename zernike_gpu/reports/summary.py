"""A study in a few lines, for the terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

from zernike_gpu.core.study import Study

from . import tables
from .view import StudyView
from .words import shortened

_MOST_ROWS, _FEATURES_SHOWN = 40, 3


def answers_text(answers: Sequence[Mapping[str, Any]]) -> str:
    """Each answer, with its gain over volume and its details indented under it."""
    lines: list[str] = []
    for answer in answers:
        lines += filter(None, (answer["surface"], answer["sentence"]))
        lines += [f"  {text}" for text in (answer["gain"], *answer["details"]) if text]
    return "\n".join(lines)


def summarise(study: Study) -> str:
    """The answers, and a table of the held-out results or of the strongest features."""
    view = StudyView(study)
    if study.command == "stats":
        title = "The features with the smallest p"
        table = tables.strongest(view, _FEATURES_SHOWN, with_plain=False)
    else:
        is_optimistic = view.protocol == "training"
        title = "Optimistic figures" if is_optimistic else "Results, with 95% confidence intervals"
        table = tables.results(view, view.protocol, tables.main_metrics(view))
    answers = answers_text(study.about["answers"])
    return f"{answers}\n\n{title}:\n{_aligned(table)}" if table else answers


def _aligned(table: tables.Table) -> str:
    shown = table.rows[:_MOST_ROWS]
    grid = [table.headings, *([shortened(cell) for cell in row.cells] for row in shown)]
    widths = [max(map(len, column)) for column in zip(*grid)]
    heading, *body = ("  " + "  ".join(map(str.ljust, cells, widths)).rstrip() for cells in grid)
    is_grouped = len({row.group for row in table.rows}) > 1
    lines, group = [heading], None
    for row, line in zip(shown, body):
        if is_grouped and row.group != group:
            lines.append(group := row.group)
        lines.append(line)
    if len(table) > _MOST_ROWS:
        lines.append(f"The report has {len(table) - _MOST_ROWS:,} more rows.")
    return "\n".join(lines)
