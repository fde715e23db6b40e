"""The templates and the distances that lie beside a table."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal, Self

import msgspec
import numpy as np

from zernike_gpu.core.template import Template
from zernike_gpu.errors import FileError
from zernike_gpu.kernels.device import HostArray

from .files import array_of, reading, replacing
from .records import as_record, read_json

SURFACE = "surface"
"""The family's name."""
ROW = "surface_row"
"""The table's column that gives each scan's row among the distances."""
TEMPLATES_START = rb'\{"format":"zernike-gpu templates",'
_KIND = "a table's templates"


@dataclass(frozen=True, kw_only=True)
class StoredTemplate:
    settings: dict[str, Any]  # that defined its region
    is_oriented: bool
    usual_residual: float
    mirror_limit: float
    vertices: list[tuple[float, float, float]]
    faces: list[tuple[int, int, int]]
    patches: list[int]

    def __post_init__(self) -> None:
        self.template()

    @classmethod
    def of(cls, template: Template, settings: dict[str, Any]) -> Self:
        plain = {each.name: np.asarray(getattr(template, each.name)) for each in fields(template)}
        return cls(settings=settings, **{name: own.tolist() for name, own in plain.items()})

    def template(self) -> Template:
        return Template(
            vertices=np.array(self.vertices),
            faces=np.array(self.faces),
            patches=np.array(self.patches),
            is_oriented=self.is_oriented,
            usual_residual=self.usual_residual,
            mirror_limit=self.mirror_limit,
        )


@dataclass(frozen=True, kw_only=True)
class TemplatesFile:
    format: Literal["zernike-gpu templates"] = "zernike-gpu templates"
    format_version: Literal[1] = 1
    made_from: list[str] | None  # hashes of the scans' ids; None for another table's templates
    complete_for: dict[str, Any] | None  # the options of regions, under which it lacks none
    regions: dict[str, StoredTemplate]


def templates_of(table: Path) -> Path:
    return table.with_name(f"{table.name}.templates.json")


def read_templates(table: Path) -> TemplatesFile:
    path = templates_of(table)
    return as_record(read_json(path, _KIND), TemplatesFile, path, _KIND)


def write_templates(table: Path, templates: TemplatesFile) -> None:
    with replacing(templates_of(table)) as (draft,):
        draft.write_bytes(msgspec.json.encode(templates))


class Surfaces(dict[str, str]):
    """A table's templates and distances, by region. Each of the latter is (rows, vertices).

    As a dictionary it holds only the templates' digests. So it can be in a DataFrame's `attrs`,
    which pandas copies at every step, compares, and writes as JSON.
    """

    def __init__(self, templates: Mapping[str, Template], stacked: HostArray) -> None:
        super().__init__({region: template.digest for region, template in templates.items()})
        self.templates = dict(templates)
        ends = np.cumsum([len(template.vertices) for template in templates.values()])
        self.distances = dict(zip(templates, np.split(stacked, ends[:-1], axis=1)))

    def __deepcopy__(self, memo: object) -> Self:
        return self


def read_surfaces(table: Path, digests: Mapping[str, str]) -> Surfaces:
    """`digests` are those that the table's sidecar gives, by region and in its order."""
    stored, path = read_templates(table).regions, array_of(table, SURFACE)
    templates = {region: stored[region].template() for region in digests if region in stored}
    with reading(path, "an array of distances"):
        stacked = np.lib.format.open_memmap(path, mode="r")
    width = sum(len(template.vertices) for template in templates.values())
    are_its_own = {region: template.digest for region, template in templates.items()} == digests
    if not are_its_own or stacked.shape[1:] != (width,) or stacked.dtype.kind != "f":
        raise FileError(
            f"{table}: {templates_of(table).name} or {path.name} is from another extraction; run "
            "`zernike-gpu extract` again"
        )
    return Surfaces(templates, stacked)
