"""What a table and its sidecar hold, in this format and the last, and when they are edited."""

import json
from copy import deepcopy

import pytest

import zernike_gpu as zg
from zernike_gpu.formats.feature_table import open_features

from ..pet import heads
from ..support.studies import cohort, extract, freesurfer_subject, read, save

OF_REGIONS = {"threshold": None, "split_sides": False, "close_holes": False, "regions": ["h=17"]}
OF_SHAPE = {"order": 0, "scale": "gyration", "precision": "float64", "mode": "surface"}


def test_format_2(tmp_path):
    """A change that fails this needs a new format_version, and a reader for this one."""
    freesurfer_subject(tmp_path / "in/bert", icv=1.5e6)
    extract(tmp_path / "in", tmp_path / "t.csv", order=0, regions="h=17")
    quality = ["qc_pieces", "qc_speck_share", "qc_touches_edge", "qc_radius_mm"]
    voxel_size = ["voxel_x_mm", "voxel_y_mm", "voxel_z_mm"]
    assert list(read(tmp_path / "t.csv")) == [
        *["subject", "person", "visit", "source", "stream"],
        *["h_zernike_0_0", "h_volume_mm3", "h_icv_share", "icv_mm3"],
        *[f"h_{quantity}" for quantity in quality],
        *voxel_size,
    ]

    def group(family, region, role, settings, quantities):
        prefix = f"{region}_" if region else ""
        return {
            "family": family,
            "modality": family,
            "region": region,
            "side": None,
            "role": role,
            "block": region or family,
            "settings": settings,
            "quantities": {prefix + quantity: quantity for quantity in quantities},
        }

    options = OF_REGIONS | {"atlas": None}
    assert json.loads((tmp_path / "t.csv.json").read_text()) == {
        "format_version": 2,
        "program": "zernike-gpu",
        "program_version": zg.__version__,
        "device": "cpu (NumPy)",
        "settings": options
        | OF_SHAPE
        | {"basis": "auto", "shape": True, "volume": True, "segmentation": None},
        "source": {
            "inputs": [str(tmp_path / "in")],
            "bids": None,
            "segmentation": None,
            "options": options | {"features": ["shape", "volume"], "order": 0},
        },
        "rows": 1,
        "failures": 0,
        "notes": [],
        "regions": ["h"],
        "pairs": {},
        "columns": [
            group("shape", "h", "feature", OF_SHAPE | OF_REGIONS, ["zernike_0_0"]),
            group("volume", "h", "feature", OF_REGIONS, ["volume_mm3", "icv_share"]),
            group("volume", None, "other", OF_REGIONS | {"regions": []}, ["icv_mm3"]),
            group("shape", "h", "quality", OF_SHAPE | OF_REGIONS, quality),
            group("segmentation", None, "confound", {}, voxel_size),
        ],
    }


CALL = {
    "features": ["pet", "shape", "texture", "volume"],
    "regions": ["left_h=17", "right_h=53"],
    "pet_window": ["fdg=30-50"],
    "pet_region": ["memory=17+53"],
    "pet_reference": "8+47",
}


def format_1_sidecar(manifest):
    """As version 0.1.0 writes it for `CALL`, with `--order 2 --scale 60`."""
    unused = {"atlas": None, "threshold": None, "split_sides": False, "close_holes": False}
    return {
        "format_version": 1,
        "program": "zernike-gpu",
        "program_version": "0.1.0",
        "device": "cpu (NumPy)",
        "settings": {
            "order": 2,
            "scale": 60.0,
            "precision": "float64",
            "mode": "surface",
            "basis": "auto",
            "regions": ["left_h=17", "right_h=53"],
            **unused,
            "shape": True,
            "volume": True,
            "pet_window": {"fdg": [30.0, 50.0], "pib": [30, 90]},
            "pet_region": ["memory=17+53"],
            "pet_reference": "8+47",
            "register_pet": False,
            "texture": {"patches": "automatic"},
            "segmentation": None,
        },
        "source": {
            "inputs": [str(manifest)],
            "bids": None,
            "segmentation": None,
            "options": CALL | unused,
        },
        "rows": 1,
        "failures": 0,
        "notes": [],
        "regions": ["left_h", "right_h"],
        "pairs": {"h": ["left_h", "right_h"]},
    }


def test_a_table_of_format_1_means_what_a_new_one_does_and_qc_finds_its_files(tmp_path, rng):
    t1 = heads.painted(heads.T1) + rng.normal(size=heads.labels().shape)
    files = {"t1": save(tmp_path / "t1.nii", t1, heads.AFFINE), "icv_mm3": 1.5e6}
    manifest = heads.manifest(tmp_path, files | {"pet_fdg": heads.save_pet(tmp_path / "fdg.nii")})
    table = extract(manifest, tmp_path / "new.csv", order=2, scale=60, register_pet=False, **CALL)
    in_format_1 = "^subject$|^icv_mm3$|^(left_|right_)?h_|_suvr$|_qc_alignment$"
    table.filter(regex=in_format_1).to_csv(tmp_path / "old.csv", index=False)
    (tmp_path / "old.csv.json").write_text(json.dumps(format_1_sidecar(manifest)))

    old, new = (open_features(tmp_path / name).columns for name in ("old.csv", "new.csv"))
    assert {column.family for column in old.values()} == set(CALL["features"])
    for name, column in old.items():
        assert (column, column.settings) == (new[name], new[name].settings)
    assert open_features(tmp_path / "old.csv").sidecar.source.options["register_pet"] is False
    page = zg.quality_report(tmp_path / "old.csv", show=1).attrs["page"].read_text()
    assert page.count("<img") == 8  # Two surfaces, the patches and the PET, twice each.


def places_in(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in list(value)[:20] if isinstance(value, dict) else range(min(len(value), 1)):
            yield from places_in(value[key], (*path, key))


def edited(sidecar, path, value):
    """With another value in one place; or for `...`, with none."""
    holder = root = [deepcopy(sidecar)]
    *steps, last = 0, *path
    for step in steps:
        holder = holder[step]
    if value is ...:
        del holder[last]
    else:
        holder[last] = value
    return json.dumps(root[0]) if root else ""


_STRIDE = 29  # It shares no factor with the number of edits, so each of them is tried.
EDITS = [..., None, True, -1, 10**30, 0.5, "", "x", "a\0\ud800", "x" * 5000, [], [[]], ["x"], {}]


@pytest.mark.parametrize("version", [1, 2])
def test_no_edit_of_a_sidecar_crashes_qc(tmp_path, version):
    table, path = tmp_path / "t.csv", tmp_path / "t.csv.json"
    extract(cohort(tmp_path / "in", 3), table, order=0, regions=CALL["regions"])
    sidecar = json.loads(path.read_text())
    if version == 1:
        sidecar = format_1_sidecar(tmp_path / "in") | {"source": sidecar["source"]}
        del sidecar["settings"]["register_pet"]  # These scans have no PET.
    edits = [(place, value) for place in places_in(sidecar) for value in EDITS]
    outcomes = set()
    for place, value in edits[::_STRIDE]:
        path.write_text(edited(sidecar, place, value))
        try:
            notes = zg.quality_report(table, show=0).attrs["notes"]
        except zg.SettingsError:
            continue
        outcomes.add(any("no pictures" in note for note in notes))
    assert outcomes == {True, False}


def test_a_sidecar_from_a_newer_version_is_named(tmp_path):
    extract(cohort(tmp_path / "in", 1), tmp_path / "t.csv")
    (tmp_path / "t.csv.json").write_text('{"format_version": 3}')
    with pytest.raises(zg.FileError, match="newer zernike-gpu"):
        open_features(tmp_path / "t.csv")
