"""One label map in every way that it can be stored, written by other libraries."""

import gzip
import io
import re
import sys
import tracemalloc

import nibabel as nib
import nrrd
import numpy as np
import pytest
import scipy.io
import SimpleITK
from scipy import ndimage

import zernike_gpu as zg
from zernike_gpu.formats.labels import MOST_RUNS_OF_NOISE, read_labels
from zernike_gpu.formats.volumes import files_of, open_volume

from ..support import solids
from ..support.solids import assert_close
from ..support.studies import brain, expected, extract, save, shape_of

VOXELS = brain(labels=(1, 3, 300))
AFFINE = solids.affine([[0, -1.5, 0], [0.75, 0, 0], [0, 0, 2]], (10, -20, 30))


def nifti(data=VOXELS, affine=AFFINE, kind=nib.Nifti1Image, header=None, **fields):
    def write(path):
        image = kind(data, affine, header)
        for name, value in fields.items():
            image.header[name] = value
        image.to_filename(path)

    return write


def scaled(dtype):
    def write(path):
        image = nib.Nifti1Image(VOXELS.astype(float), AFFINE, dtype=dtype)
        image.to_filename(path)
        assert nib.load(path).dataobj.slope != 1

    return write


def qform_only(path):
    image = nib.Nifti1Image(VOXELS, None)
    image.set_qform(AFFINE, 1)
    image.set_sform(np.diag([9, 9, 9, 1]), 0)
    image.to_filename(path)


def sform_wins(path):
    image = nib.Nifti1Image(VOXELS, AFFINE)
    image.set_qform(np.diag([9, 9, 9, 1]), 1, update_affine=False)
    image.to_filename(path)


def rewritten(change, name="plain.nii"):
    def write(path):
        plain = save(path.with_name(name), VOXELS, AFFINE)
        path.write_bytes(change(plain.read_bytes()))

    return write


def as_nrrd(data=VOXELS, unit=1, **fields):
    lps = np.diag([-1, -1, 1]) @ AFFINE[:3] / unit
    header = {"space": "left-posterior-superior", "space directions": lps[:, :3].T}
    return lambda path: nrrd.write(str(path), data, header | {"space origin": lps[:, 3]} | fields)


def by_itk(compress=False, to_frame=(-1, -1, 1)):
    """ITK's frame is LPS, but it writes a MINC file's coordinates as it finds them."""

    def write(path):
        affine = np.diag(to_frame) @ AFFINE[:3]
        spacing = np.linalg.norm(affine[:, :3], axis=0)
        image = SimpleITK.GetImageFromArray(VOXELS.T.astype("i2"))
        image.SetSpacing(spacing)
        image.SetDirection((affine[:, :3] / spacing).ravel())
        image.SetOrigin(affine[:, 3])
        SimpleITK.WriteImage(image, path, compress)

    return write


def big_endian_metaimage(path):
    """With the fields' older names, and bytes to skip."""
    path.with_suffix(".raw").write_bytes(b"skipped" + VOXELS.astype(">u2").tobytes("F"))
    path.write_text(
        f"NDims = 3\r\nDimSize = {' '.join(map(str, VOXELS.shape))}\r\nHeaderSize = -1\r\n"
        "ElementSize = 0.75 1.5 2\r\nOrientation = 0 -1 0 1 0 0 0 0 1\r\nPosition = -10 20 30\r\n"
        "ElementByteOrderMSB = True\r\nElementType = MET_USHORT\r\n"
        f"ElementDataFile = {path.stem}.raw\r\n"
    )


def minc_1(path):
    """As the MINC tools resample labels: each slice is stretched over a range of integers."""
    packed = io.BytesIO()
    file = scipy.io.netcdf_file(packed, "w")
    names = ("zspace", "yspace", "xspace")
    for name, size, axis in zip(names, VOXELS.T.shape, AFFINE[:3, 2::-1].T):
        file.createDimension(name, size)
        variable = file.createVariable(name, "i", ())
        step = np.linalg.norm(axis)
        variable.spacing, variable.units = "regular__", "mm"
        variable.step, variable.direction_cosines = step, axis / step
        variable.start = AFFINE[:3, 3] @ axis / step
    tops = VOXELS.max(axis=(0, 1)).clip(1)
    file.createVariable("image-min", "d", names[:1])[:] = 0
    file.createVariable("image-max", "d", names[:1])[:] = tops
    image = file.createVariable("image", "h", names)
    image.signtype, image.valid_range = "signed__", np.array([0.0, 4095.0])
    image[:] = np.rint(VOXELS / tops * 4095).T
    file.flush()
    data = packed.getvalue()
    path.write_bytes(gzip.compress(data, mtime=0) if path.suffix == ".gz" else data)


def minc_2(path):
    pytest.importorskip("h5py")
    by_itk(to_frame=(1, 1, 1))(path)


def in_units(unit):
    return np.diag([1 / unit] * 3 + [1]) @ AFFINE


STORED = {
    "plain.nii": nifti(),
    "gzip.nii.gz": nifti(),
    "UPPER.NII": rewritten(bytes),
    "two.nii.gz": nifti(kind=nib.Nifti2Image),
    "pair.img": nifti(kind=nib.Nifti1Pair),
    "pair.hdr": nifti(kind=nib.Nifti2Pair),
    "pair.img.gz": nifti(kind=nib.Nifti1Pair),
    "big_endian.nii": nifti(header=nib.Nifti1Header(endianness=">")),
    "almost_whole.nii": nifti(VOXELS * (1 - 2e-10)),
    "nan_background.nii": nifti(np.where(VOXELS, VOXELS, np.nan).astype(np.float32)),
    "scaled.nii.gz": scaled(np.int16),
    "trailing.nii": nifti(VOXELS[..., None, None]),
    "metres.nii": nifti(affine=in_units(1e3), kind=nib.Nifti2Image, xyzt_units=9),
    "microns.nii": nifti(affine=in_units(1e-3), xyzt_units=3),
    "qform.nii": qform_only,
    "sform.nii": sform_wins,
    "no_offset.nii": rewritten(lambda data: data[:108] + bytes(4) + data[112:]),
    "not_gzip.nii.gz": rewritten(bytes),
    "members.nii.gz": rewritten(lambda d: gzip.compress(d[:999]) + gzip.compress(d[999:])),
    "int.mgz": nifti(kind=nib.MGHImage),
    "float.mgh": nifti(VOXELS.astype(np.float32), kind=nib.MGHImage),
    "intent.mgz": rewritten(lambda data: gzip.compress(b"\0\0\1\1" + data[4:]), "plain.mgh"),
    "gzip.nrrd": as_nrrd(),
    "raw.nrrd": as_nrrd(VOXELS.astype(">u2"), encoding="raw"),
    "bzip2.nrrd": as_nrrd(encoding="bzip2"),
    "text.nrrd": as_nrrd(encoding="ascii"),
    "detached.nhdr": as_nrrd(),
    "cm.nrrd": as_nrrd(unit=10, **{"space units": ["cm"] * 3}),
    "spm.img": nifti(kind=nib.Spm2AnalyzeImage),
    "itk.mha": by_itk(),
    "packed.mha": by_itk(compress=True),
    "detached.mhd": by_itk(compress=True),
    "old.mhd": big_endian_metaimage,
    "one.mnc": minc_1,
    "one.mnc.gz": minc_1,
    "two.mnc": minc_2,
}


@pytest.mark.parametrize("name", STORED)
def test_every_storage_gives_the_same_row(tmp_path, name):
    STORED[name](tmp_path / name)
    table = extract(tmp_path / name, regions=["a=3", "b=1+300"])
    assert table.subject.tolist() == [name.split(".")[0]]
    tolerance = 1e-6 if name == "qform.nii" else 1e-12  # A quaternion is stored in float32.
    for region, inside in (("a", VOXELS == 3), ("b", np.isin(VOXELS, (1, 300)))):
        assert_close(shape_of(table, region), expected(inside, AFFINE), tolerance)
        assert table[f"{region}_volume_mm3"][0] == pytest.approx(2.25 * inside.sum(), tolerance)
    with open_volume(tmp_path / name) as volume:
        assert_close(volume.affine, AFFINE, tolerance)


def test_analyze_has_voxel_sizes_and_no_sides(tmp_path):
    nib.AnalyzeImage(VOXELS, np.diag([1, 2, 3, 1])).to_filename(tmp_path / "old.img")
    table = extract(tmp_path, regions="a=3")
    assert table.a_volume_mm3.tolist() == [6 * (VOXELS == 3).sum()]
    with pytest.raises(zg.FileError, match="does not say which side is left"):
        extract(tmp_path, regions="a=1+3", split_sides=True)


@pytest.mark.parametrize("dtype", ["u1", "i1", ">i2", "<i4", ">f4", "<f8", "<u8"])
def test_runs_reproduce_random_volumes(tmp_path, rng, dtype):
    voxels = rng.choice([0, 0, 0, 1, 2, 17, 127], (70, 65, 61)).astype(dtype)
    voxels[..., :9] = voxels[:, :3] = voxels[..., 30:50] = 0
    header = nib.Nifti1Header(endianness=dtype[0] if len(dtype) == 3 else "<")
    nib.Nifti1Image(voxels, np.eye(4), header, dtype=dtype).to_filename(tmp_path / "a.nii.gz")
    for wanted in (None, {17}, {1, 127, 257, 999}):
        with open_volume(tmp_path / "a.nii.gz") as volume:
            labels = read_labels(volume, wanted)
        mask = labels.crop(wanted or labels.seen)
        inside = np.isin(voxels, list(wanted)) if wanted else voxels != 0
        assert (np.argwhere(mask.array) + mask.affine[:3, 3] == np.argwhere(inside)).all()
        assert labels.crop([99]) is None


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_a_probability_map_needs_a_threshold(tmp_path, rng, dtype):
    chance = np.where(VOXELS == 3, rng.uniform(0.6, 1, VOXELS.shape), 0.3 * (VOXELS == 1))
    chance.flat[chance.argmax()] = 1
    nib.Nifti1Image(chance, AFFINE, dtype=dtype).to_filename(path := tmp_path / "p.nii")
    for regions in (None, "a=1"):
        with pytest.raises(zg.FileError, match=r"not labels.*--threshold"):
            extract(path, regions=regions)
    assert_close(shape_of(extract(path, threshold=0.5), "roi"), expected(VOXELS == 3, AFFINE))


def segmentation(path, names=("Left Hippocampus", "Lesion", "Right hippocampus")):
    """Two layers, which overlap and both use the value 1."""
    layers = np.stack([(VOXELS == 1) + 2 * (VOXELS == 3), np.roll(VOXELS == 1, 2, 0)]).astype("u1")
    fields = {"space": "RAS", "space directions": np.vstack([[np.nan] * 3, AFFINE[:3, :3].T])}
    for index, (name, layer, value) in enumerate(zip(names, (0, 1, 0), (1, 1, 2))):
        for key, text in {"Name": name, "Layer": layer, "LabelValue": value}.items():
            fields[f"Segment{index}_{key}"] = str(text)
    nrrd.write(str(path), layers, fields)
    return layers


def test_slicer_segments_go_by_name_across_layers(tmp_path):
    layers = segmentation(path := tmp_path / "case.seg.nrrd")
    table = extract(path, regions=["all", "both=left_hippocampus+lesion", "two=2"])
    assert table.subject.tolist() == ["case"]
    for region, inside in {
        "left_hippocampus": layers[0] == 1,
        "lesion": layers[1] == 1,
        "both": (layers == 1).any(0),
        "two": layers[0] == 2,
    }.items():
        assert_close(shape_of(table, region), expected(inside, AFFINE))
        assert table[f"{region}_volume_mm3"][0] == 2.25 * inside.sum()
    assert "hippocampus_asymmetry_index" in extract(path)
    with pytest.raises(zg.SettingsError, match="left_hippocampus and lesion, in different layers"):
        extract(path, regions="x=1")


def flipped_bit(data):
    packed = bytearray(gzip.compress(data, 0))
    packed[len(packed) // 2] ^= 1
    return packed


def damaged_metaimage(path):
    by_itk(compress=True)(path)
    path.write_bytes(path.read_bytes()[:-2] + b"xx")  # The checksum.


def damaged_minc(path):
    minc_1(plain := path.with_suffix(""))
    path.write_bytes(flipped_bit(plain.read_bytes()))


def claiming(*sides):
    return lambda data: data[:42] + np.array(sides, "<i2").tobytes() + data[48:]


def nrrd_header(lines):
    return lambda path: path.write_text(f"NRRD0004\ntype: uchar\nencoding: raw\n{lines}\n\nabc")


BROKEN = {
    "empty.nii.gz": (rewritten(lambda data: b""), "the file is empty"),
    "text.nii": (rewritten(lambda data: b"not an image " * 99), "not a NIfTI"),
    "text.mgz": (rewritten(lambda data: b"not an image " * 99), "not an MGH"),
    "text.nrrd": (rewritten(lambda data: b"not an image " * 99), "not an NRRD"),
    "short.nii": (rewritten(lambda data: data[:-1]), "truncated"),
    "header.nii": (rewritten(lambda data: data[:200]), "truncated"),
    "cut.nii.gz": (rewritten(lambda data: gzip.compress(data)[:-4]), "truncated"),
    "bit.nii.gz": (rewritten(flipped_bit), "corrupt"),
    "bit.mgz": (rewritten(flipped_bit, "plain.mgh"), "corrupt"),
    "bit.mha": (damaged_metaimage, "corrupt"),
    "bit.mnc.gz": (damaged_minc, "corrupt"),
    "huge.nii": (rewritten(claiming(30000, 30000, 30000)), "claims 30000 × 30000 × 30000"),
    "large.nii": (rewritten(claiming(900, 900, 900)), "truncated"),
    "negative.nii": (rewritten(claiming(5, -5, 5)), "claims 5 × -5 × 5"),
    "huge.mgh": (rewritten(lambda d: d[:4] + b"\x7f" * 12 + d[16:], "plain.mgh"), "limits are"),
    "huge.nrrd": (nrrd_header("dimension: 3\nsizes: 9999 9999 9999\nspacings: 1 1 1"), "limits"),
    "sizeless.nrrd": (nrrd_header("dimension: 3\nsizes: 1 1 3"), "no voxel size"),
    "frames.nii": (nifti(np.stack([VOXELS] * 2, -1)), "holds 2 volumes"),
    "slice.nii": (nifti(VOXELS[..., 5]), "it is 2-D"),
    "complex.nii": (nifti(VOXELS.astype(np.complex64)), "plain numbers"),
    "infinite.nii": (nifti(np.where(VOXELS == 1, np.inf, VOXELS)), "not labels"),
    "flat.nii": (rewritten(lambda data: data[:280] + bytes(16) + data[296:]), "give voxels a vol"),
    "alone.hdr": (rewritten(lambda data: data[:348]), r"alone\.img: No such file"),
    "notes.xyz": (rewritten(lambda data: b"not an image"), "format is unknown"),
    "misnamed.xyz": (rewritten(bytes), r"end its name with \.nii"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_is_refused_with_its_name_and_cause(tmp_path, name):
    write, cause = BROKEN[name]
    write(tmp_path / name)
    with pytest.raises(zg.FileError, match=cause) as raised:
        extract(tmp_path / name, regions="a=3")
    assert str(tmp_path / name.split(".")[0]) in str(raised.value)


def test_a_whole_brain_at_a_third_of_a_millimetre_is_streamed(tmp_path):
    header = nib.Nifti1Header()
    header.set_data_shape((854, 854, 854))
    header.set_data_dtype(np.uint8)
    header.set_sform(np.diag([0.25, 0.25, 0.5, 1]), 1)
    header.set_data_offset(352)
    with (tmp_path / "big.nii").open("wb") as file:  # sparse
        header.write_to(file)
        file.seek(352 + 854**3 // 2 + 1000)
        file.write(b"\x11" * 8)
        file.truncate(352 + 854**3)
    extract(tmp_path / "big.nii", regions="a=17")
    tracemalloc.start()
    table = extract(tmp_path / "big.nii", regions="a=17")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert table.a_volume_mm3[0] == 8 / 32
    assert peak < 20e6


@pytest.mark.parametrize(
    ("micro", "encoding"),
    [
        ("\N{MICRO SIGN}m", "utf-8"),
        ("\N{MICRO SIGN}m", "cp1252"),
        ("\N{GREEK SMALL LETTER MU}m", "utf-8"),
        ("microns", "utf-8"),
    ],
)
def test_an_nrrd_header_keeps_its_text(tmp_path, micro, encoding):
    units = " ".join([f'"{micro}"'] * 3)
    header = "NRRD0004\ntype: uchar\ndimension: 3\nsizes: 2 3 4\nencoding: raw\nspace: RAS\n"
    header += f"space directions: (25,0,0) (0,25,0) (0,0,25)\nspace units: {units}\n"
    header += "Segment0_Name:=amígdala\nSegment0_LabelValue:=2\n\n"
    (tmp_path / "a.seg.nrrd").write_bytes(header.encode(encoding) + b"\2" * 24)
    table = extract(tmp_path / "a.seg.nrrd", regions="amígdala")
    assert table.filter(like="volume_mm3").iloc[0, 0] == pytest.approx(24 * 0.025**3)


@pytest.mark.parametrize("kept", [("mat", "M"), ("mat",), ("M",)])
def test_spms_matrix_places_an_analyze_image(tmp_path, kept):
    nib.Spm2AnalyzeImage(VOXELS, AFFINE).to_filename(path := tmp_path / "a.img")
    written = scipy.io.loadmat(matrix := tmp_path / "a.mat")
    scipy.io.savemat(matrix, {name: written[name] for name in kept})
    assert files_of(path) == [tmp_path / "a.hdr", path, matrix]
    with open_volume(path) as volume:
        assert_close(volume.affine, AFFINE)
        assert volume.oriented == ("mat" in kept)


def test_a_matrix_beside_nifti_is_not_its_affine(tmp_path):
    STORED["pair.img"](tmp_path / "a.img")
    np.savetxt(tmp_path / "a.mat", np.eye(4))
    with open_volume(tmp_path / "a.img") as volume:
        assert_close(volume.affine, AFFINE)


@pytest.mark.parametrize(
    ("affine", "cause"),
    [
        (np.diag([1e30, 1e30, 1e30, 1]), r"voxels of 1e\+30"),
        (np.diag([1e-30, 1e-30, 1e-30, 1]), "voxels of 1e-30"),
        (np.diag([1, 1000, 1, 1]), "or its unit of length"),
        (solids.affine(np.eye(3), (0, 1e20, 0)), "from the origin"),
    ],
)
def test_absurd_lengths_are_refused(tmp_path, affine, cause):
    nifti(affine=affine)(tmp_path / "a.nii")
    with pytest.raises(zg.FileError, match=cause):
        extract(tmp_path / "a.nii", regions="a=3")


@pytest.mark.parametrize(
    ("dtype", "value", "slope"), [("f4", 0.3, 1), ("u1", 1, 1 / 255), ("i2", 1, 1 / 32767)]
)
def test_one_value_of_any_size_makes_a_mask(tmp_path, dtype, value, slope):
    image = nib.Nifti1Image((value * (VOXELS == 3)).astype(dtype), AFFINE)
    image.header.set_slope_inter(slope, 0)
    image.to_filename(tmp_path / "a.nii")
    assert extract(tmp_path / "a.nii").roi_volume_mm3[0] == 2.25 * (VOXELS == 3).sum()


@pytest.mark.parametrize("top", [0.004, 0.5, 1, 99.5])
def test_the_advised_threshold_gives_the_mask(tmp_path, top):
    nifti(top * (VOXELS == 3) + top / 7 * (VOXELS == 1))(path := tmp_path / "a.nii")
    with pytest.raises(zg.FileError) as raised:
        extract(path)
    advised = float(re.search(r"--threshold (\S+);", str(raised.value))[1])
    assert extract(path, threshold=advised).roi_volume_mm3[0] == 2.25 * (VOXELS == 3).sum()


def test_noise_is_refused_and_a_thin_folded_sheet_is_not(tmp_path, rng):
    noise = rng.random((96, 96, 96))
    with pytest.raises(zg.FileError, match="noise, not a structure"):
        extract(save(tmp_path / "noise.nii", (noise > 0.5).astype("u1")))
    field = ndimage.gaussian_filter(noise - 0.5, 1.5)
    sheet = abs(field) < 0.4 * field.std()
    with open_volume(save(tmp_path / "sheet.nii", sheet.astype("u1"))) as volume:
        labels = read_labels(volume)
    assert len(labels.starts) > MOST_RUNS_OF_NOISE
    assert (labels.crop([1]).array == sheet).all()


def test_minc_2_without_its_extra_gives_the_install_line(tmp_path, monkeypatch):
    STORED["two.mnc"](tmp_path / "a.mnc")
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(zg.FileError, match=r'pip install "\.\[minc\]"'):
        extract(tmp_path / "a.mnc")
