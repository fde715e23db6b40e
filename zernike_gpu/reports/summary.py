"""A study's main tables, formatted for people."""

from collections.abc import Mapping, Sequence
from typing import Any

from zernike_gpu.core.study import Study


def answers_text(answers: Sequence[Mapping[str, Any]]) -> str:
    lines = []
    for answer in answers:
        lines.append(answer["sentence"])
        lines += [f"  {text}" for text in (answer["gain"], *answer["details"]) if text]
    return "\n".join(lines)


def summarise(study: Study) -> str:
    return answers_text(study.about["answers"])
