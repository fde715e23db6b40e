"""The BIDS derivative that `segment` writes: its names, its files, and which are up to date."""

import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from hashlib import file_digest, sha256
from pathlib import Path

import nibabel as nib
import numpy as np
from msgspec.structs import replace
from zlib_ng import gzip_ng

from zernike_gpu import __version__
from zernike_gpu.core.scan import Scan
from zernike_gpu.errors import FileError, SettingsError
from zernike_gpu.formats.files import check_outputs, check_replaceable, reading, replacing
from zernike_gpu.formats.segmented import (
    LABELS,
    SEGMENTER,
    Measures,
    Segmented,
    T1File,
    as_json,
    read_segmented,
    sidecar_beside,
)
from zernike_gpu.formats.volumes import files_of
from zernike_gpu.layouts import bids
from zernike_gpu.layouts.t1s import is_bids_t1
from zernike_gpu.pipeline.outputs import FAILURES_START, make_writable_folder

from . import weights
from .hippocampi import Hippocampi

FAILURES = "failures.csv"
_DESCRIPTION = "dataset_description.json"
_NAME = f"Hippocampi by {SEGMENTER}"


def labels_path(folder: Path, scan: Scan) -> Path:
    """Where a scan's label map belongs. A BIDS T1 passes on its entities, such as `run`.

    >>> labels_path(Path(), Scan("7", Path("7.nii"))).as_posix()
    'sub-7/anat/sub-7_desc-hippodeep_dseg.nii.gz'
    """
    levels = [_entity("sub", scan.subject)]
    if scan.session:
        levels.append(_entity("ses", scan.session))
    own = bids.entities(scan.path) if is_bids_t1(scan.path) and not scan.manifest else {}
    others = [f"{key}-{value}" for key, value in own.items() if key not in ("sub", "ses", "desc")]
    name = "_".join([*levels, *others, f"desc-{SEGMENTER}", "dseg.nii.gz"])
    return Path(folder, *levels, "anat", name)


def _entity(key: str, name: str) -> str:
    """BIDS allows only letters and digits. A hash keeps 1_11 and 11_1 apart, in any cohort."""
    name = name.removeprefix(f"{key}-")
    label = re.sub(r"[^A-Za-z0-9]", "", name)[:64]
    if label != name or not label:
        label += f"x{sha256(name.encode()).hexdigest()[:6]}"
    return f"{key}-{label}"


def prepare(folder: Path, scans: Sequence[Scan]) -> None:
    """Refuse now what would fail, or replace a user's file or another scan's result."""
    seen: dict[str, Scan] = {}
    for scan in scans:
        name = labels_path(folder, scan).name.casefold()
        if (twin := seen.setdefault(name, scan)) is not scan:
            raise SettingsError(
                f"two inputs have the id {scan.id!r}: {twin.path} and {scan.path}. Leave one "
                "out, or give each its own subject or session in a manifest"
            )
    check_outputs([folder / _DESCRIPTION, folder / FAILURES], inputs=())
    ours = rf'\{{\s*"Name": "{_NAME}"'.encode()
    check_replaceable(folder / _DESCRIPTION, "the derivative's description", start=ours)
    check_replaceable(folder / FAILURES, "the list of failures", start=FAILURES_START)
    if not (folder / _DESCRIPTION).exists() and any(folder.glob("sub-*")):
        raise SettingsError(
            f"{folder} holds subjects that `segment` did not write; choose another folder with -o"
        )
    make_writable_folder(folder)


def describe(folder: Path) -> None:
    """Write the files that the whole derivative shares, unless they are there."""
    description = {
        "Name": _NAME,
        "BIDSVersion": "1.10.0",
        "DatasetType": "derivative",
        "GeneratedBy": [
            {"Name": "zernike-gpu", "Version": __version__},
            {
                "Name": SEGMENTER,
                "Version": weights.COMMIT,
                "Description": "Thyreau et al. 2018, doi:10.1016/j.media.2017.11.004",
            },
        ],
    }
    names = "".join(f"{label}\t{name}\n" for label, name in LABELS.items())
    texts = {
        _DESCRIPTION: json.dumps(description, indent=2) + "\n",
        f"desc-{SEGMENTER}_dseg.tsv": f"index\tname\n{names}",
        ".bidsignore": f"{FAILURES}\n",
    }
    for name, text in texts.items():
        if not (folder / name).exists():
            _write_text(folder / name, text)


def t1_file(t1: Path, labels: Path, known: T1File | None = None) -> T1File:
    """The T1 as it is now. It is read only if its path, size or time is not the `known` one."""
    files = files_of(t1)
    with reading(t1, "an image"):
        states = [file.stat() for file in files]
    # Not through the file's own link, which in a DataLad data set leads to a hash.
    path = t1.parent.resolve() / t1.name
    relative = path
    if path.drive == labels.resolve().drive:
        relative = Path(os.path.relpath(path, labels.parent.resolve()))
    found = T1File(
        path=str(path),
        relative_path=relative.as_posix(),
        size=sum(state.st_size for state in states),
        modified_ns=max(state.st_mtime_ns for state in states),
        sha256=known.sha256 if known else "",
    )
    if found != known:
        digest = sha256()
        for file in files:
            with reading(t1, "an image"), file.open("rb") as stream:
                file_digest(stream, lambda: digest)
        found.sha256 = digest.hexdigest()
    return found


def is_done(scan: Scan, labels: Path) -> bool:
    """Whether `labels` came from this very T1. They then stay, with any corrections by hand.

    The sidecar is brought up to date with the T1's place and the scan's ids.

    Raises:
        SettingsError: They came from another T1, which is still there; or they are out of date,
            and have been edited.
    """
    sidecar = sidecar_beside(labels)
    try:
        record = read_segmented(sidecar)
        now = t1_file(scan.path, labels, known=record.t1)
    except FileError:
        return False
    if now.sha256 != record.t1.sha256:
        earlier = record.t1_path(sidecar)
        if earlier.exists() and not earlier.samefile(scan.path):
            raise SettingsError(
                f"{labels} came from {earlier}, and {scan.path} has the same id; give it another "
                "in a manifest, choose another folder with -o, or delete that result's folder"
            )
    if not labels.exists():
        return False
    if now.sha256 != record.t1.sha256 or record.weights != weights.hashes():
        _refuse_if_edited(labels, record, scan.path)
        return False
    current = _record(scan, now, record.labels_sha256, record.measures)
    current = replace(current, program_version=record.program_version)
    if current != record:
        _write_text(sidecar, as_json(current))
    return True


def _refuse_if_edited(labels: Path, record: Segmented, t1: Path) -> None:
    """Corrections by hand cannot be made again, so they are never deleted."""
    with reading(labels, "a label map"):
        digest = sha256(labels.read_bytes()).hexdigest()
    if digest != record.labels_sha256:
        raise SettingsError(
            f"{labels} has been edited, and would be replaced because {t1} or the weights have "
            "changed; move it away, run again, and put it back if it still fits the T1"
        )


def write_result(found: Hippocampi, scan: Scan, t1: T1File, labels: Path) -> None:
    """The sidecar comes last, so a run that is killed leaves no result that seems whole."""
    voxels = np.zeros(found.shape, np.uint8, order="F")
    for label, indices in zip(LABELS, found.voxels):
        voxels[tuple(indices.T)] = label
    image = nib.Nifti1Image(voxels, found.affine)
    image.set_qform(found.affine, "scanner")
    image.set_sform(found.affine, "scanner")
    image.header.set_xyzt_units("mm")
    image.header.set_intent("label")
    contents = gzip_ng.compress(image.to_bytes(), compresslevel=4, mtime=0)
    record = _record(scan, t1, sha256(contents).hexdigest(), found.measures)
    with replacing(labels, sidecar_beside(labels)) as (labels_draft, sidecar_draft):
        labels_draft.write_bytes(contents)
        sidecar_draft.write_text(as_json(record), encoding="utf-8")


def withdraw(t1: T1File, labels: Path) -> None:
    """Delete the result of an earlier version of this T1, whatever becomes of this one."""
    sidecar = sidecar_beside(labels)
    with suppress(FileError):
        if read_segmented(sidecar).t1.sha256 == t1.sha256:
            return
    labels.unlink(missing_ok=True)
    sidecar.unlink(missing_ok=True)


def _record(scan: Scan, t1: T1File, labels_sha256: str, measures: Measures) -> Segmented:
    return Segmented(
        format_version=1,
        subject=scan.subject,
        session=scan.session,
        person=scan.person,
        visit=scan.visit,
        t1=t1,
        labels_sha256=labels_sha256,
        measures=measures,
        weights=weights.hashes(),
        program_version=__version__,
    )


def _write_text(path: Path, text: str) -> None:
    with replacing(path) as (draft,):
        draft.write_text(text, encoding="utf-8")
