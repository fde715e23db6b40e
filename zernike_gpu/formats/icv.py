"""Intracranial volume, as FreeSurfer, FastSurfer and SynthSeg state it, in mm³."""

import csv
import re
from math import isfinite
from pathlib import Path

from .files import MalformedError, reading

_MEASURE = re.compile(rb"# Measure \w+, (?:eTIV|ICV), [^,\n]*, *([\d.]+), mm")
_SYNTHSEG_HEADER = re.compile(rb'[^\n,;\t]*([,;\t])"?total intracranial')
_HEADER_BYTES = 64


def read_icv(path: Path) -> float | None:
    """What the `.stats` file at `path` states, or SynthSeg's `.csv` of one scan; or None.

    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     path = Path(folder, "aseg.stats")
    ...     _ = path.write_text("# Measure EstimatedTotalIntraCranialVol, eTIV, a, 15.5, mm^3")
    ...     read_icv(path)
    15.5
    """
    if path.suffix == ".csv":
        rows = read_synthseg_volumes(path)
        return rows[0][1] if len(rows) == 1 else None
    with reading(path, "a file of statistics"):
        found = _MEASURE.search(path.read_bytes())
        return (float(found[1]) or None) if found else None


def read_synthseg_volumes(path: Path) -> list[tuple[str, float]]:
    """Each scan's name and intracranial volume, if `path` is what `mri_synthseg --vol` writes.

    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     path = Path(folder, "volumes.csv")
    ...     _ = path.write_text("subject,total intracranial,csf\\ns1,1500000.5,9\\n")
    ...     read_synthseg_volumes(path)
    [('s1', 1500000.5)]
    """
    with reading(path, "SynthSeg's table of volumes"), path.open("rb") as file:
        header = _SYNTHSEG_HEADER.match(file.readline(_HEADER_BYTES))
        if not header:
            return []
        file.seek(0)
        lines = file.read().decode(errors="surrogateescape").splitlines()[1:]
        rows = [row for row in csv.reader(lines, delimiter=header[1].decode()) if any(row)]
        volumes = [(name, float(icv.replace(",", "."))) for name, icv, *_ in rows]
        for name, icv in volumes:
            if not (isfinite(icv) and icv > 0):
                raise MalformedError(f"the intracranial volume of {name} is {icv}")
    return volumes
