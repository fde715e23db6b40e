import gzip
import sys
import tracemalloc

import nibabel as nib
import numpy as np
import pytest
import trimesh

import zernike_gpu as zg
from zernike_gpu.formats.meshes import read_mesh

from ..support import solids
from ..support.solids import assert_close
from ..support.studies import extract, shape_of

BOX = solids.box(centre=(30, -8, 2))
V, F, QUADS = BOX.vertices, BOX.faces, solids.CUBE_QUADS
STRIPS = [[0, 1, 2, 3, 6, 7, 4, 5, 0, 1], [1, 5, 3, 7], [0, 2, 4, 6]]


def exported(**options):
    return lambda path: trimesh.Trimesh(V, F, process=False).export(path, **options)


def gifti(path):
    arrays = [
        nib.gifti.GiftiDataArray(V.astype("f4"), "pointset"),
        nib.gifti.GiftiDataArray(F, "triangle"),
    ]
    data = nib.GiftiImage(darrays=arrays).to_bytes()
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)


def vtk(cells, section="POLYGONS", binary=False, version="3.0", newline=b"\n"):
    def block(values, dtype):
        values = np.ravel(values)
        return values.astype(dtype).tobytes() if binary else " ".join(map(str, values)).encode()

    lines = [f"# vtk DataFile Version {version}", "", "BINARY" if binary else "ASCII"]
    lines += ["DATASET POLYDATA", "FIELD FieldData 1", "Time 1 1 double", block([1.5], ">f8")]
    lines += ["POINTS 8 float", block(V, ">f4")]
    if version == "5.1":
        offsets, flat = np.cumsum([0, *map(len, cells)]), np.concatenate(cells)
        lines += ["METADATA", "INFORMATION 0", "", f"{section} {len(offsets)} {len(flat)}"]
        lines += ["OFFSETS vtktypeint64", block(offsets, ">i8")]
        lines += ["CONNECTIVITY vtktypeint64", block(flat, ">i8")]
    else:
        flat = np.concatenate([[len(cell), *cell] for cell in cells])
        lines += ["LINES 1 3", block([2, 0, 1], ">i4")]
        lines += [f"{section} {len(cells)} {len(flat)}", block(flat, ">i4")]
    lines += ["POINT_DATA 8", "NORMALS n float", block(V, ">f4"), ""]
    data = newline.join(line if isinstance(line, bytes) else line.encode() for line in lines)
    return lambda path: path.write_bytes(data)


def text(*lines):
    return lambda path: path.write_text("\n".join(lines) + "\n")


def rows(prefix, values):
    return [prefix + " ".join(map(str, row)) for row in np.asarray(values).tolist()]


def mni(cells, colouring):
    colours = np.ones(({0: 1, 1: len(cells), 2: len(V)}[colouring], 4))
    ends = np.cumsum([len(cell) for cell in cells])
    return text(
        "P 0.3 0.3 0.4 10 1 8",
        *rows(" ", V),
        *rows(" ", V / 40),
        f"{len(cells)} {colouring}",
        *rows(" ", colours),
        *rows(" ", [ends]),
        *rows(" ", cells),
    )


def box_in_vtk(cells=QUADS, strips=False):
    """With every kind of field array, and the metadata that newer versions write."""
    core = pytest.importorskip("vtkmodules.vtkCommonCore")
    model = pytest.importorskip("vtkmodules.vtkCommonDataModel")
    surface, points, faces = model.vtkPolyData(), core.vtkPoints(), model.vtkCellArray()
    for vertex in V:
        points.InsertNextPoint(*vertex)
    points.GetData().SetComponentName(2, "POLYGONS")
    points.GetData().GetRange(-1)
    for cell in cells:
        faces.InsertNextCell(len(cell), list(cell))
    surface.SetPoints(points)
    (surface.SetStrips if strips else surface.SetPolys)(faces)
    arrays = {
        "String": ["LPS", "", "two\nlines", "x" * 70, "POINTS 1 float" * 1200],
        "Variant": [core.vtkVariant(3), core.vtkVariant("a b")],
        "Bit": [1, 0] * 5,
        "Double": [np.nan, np.inf],
    }
    for kind in ("UnsignedLong", "UnsignedLongLong", "SignedChar", "Short", "IdType"):
        arrays[kind] = [10, 2, 3]
    for kind, values in arrays.items():
        array = getattr(core, f"vtk{kind}Array")()
        array.SetName(f"3 {kind}")
        for value in values:
            array.InsertNextValue(value)
        surface.GetFieldData().AddArray(array)
    return surface


def by_vtk(binary, version, grid=False, **box):
    def write(path):
        surface = box_in_vtk(**box)
        legacy = pytest.importorskip("vtkmodules.vtkIOLegacy")
        if grid:
            joined = pytest.importorskip("vtkmodules.vtkFiltersCore").vtkAppendFilter()
            joined.AddInputData(surface)
            joined.Update()
            surface = joined.GetOutput()
            writer = legacy.vtkUnstructuredGridWriter()
        else:
            writer = legacy.vtkPolyDataWriter()
        writer.SetInputData(surface)
        writer.SetFileName(str(path))
        writer.SetFileType(2 if binary else 1)
        writer.SetFileVersion(version)
        writer.Write()

    return write


def vtp(mode, **box):
    def write(path):
        surface = box_in_vtk(**box)
        surface.GetFieldData().Initialize()
        writer = pytest.importorskip("vtkmodules.vtkIOXML").vtkXMLPolyDataWriter()
        writer.SetInputData(surface)
        writer.SetFileName(str(path))
        getattr(writer, f"SetDataModeTo{mode}")()
        writer.Write()

    return write


STORED = {
    "binary.ply": exported(),
    "ascii.ply": exported(encoding="ascii"),
    "binary.STL": exported(file_type="stl"),
    "ascii.stl": exported(file_type="stl_ascii"),
    "plain.obj": exported(),
    "plain.off": exported(),
    "quads.obj": text(*rows("v ", V), *rows("f ", np.add(QUADS, 1))),
    "groups.obj": text(
        *rows("v ", V),
        "o a",
        "usemtl a",
        *rows("f ", F[:5] + 1),
        "usemtl b",
        *rows("f ", F[5:] + 1),
    ),
    "quads.off": text("OFF", "8 6 0", *rows("", V), *rows("4 ", QUADS)),
    "plain.surf.gii": gifti,
    "packed.gii.gz": gifti,
    "lh.white": lambda path: nib.freesurfer.write_geometry(path, V, F),
    "nameless": lambda path: nib.freesurfer.write_geometry(path, V, F),
    "ascii.vtk": vtk(F),
    "windows.vtk": vtk(QUADS, newline=b"\r\n"),
    "binary.vtk": vtk(QUADS, binary=True),
    "strips.vtk": vtk(STRIPS, "TRIANGLE_STRIPS", binary=True),
    "new_ascii.vtk": vtk(STRIPS, "TRIANGLE_STRIPS", version="5.1"),
    "new_binary.vtk": vtk(QUADS, binary=True, version="5.1"),
    "fields_ascii.vtk": by_vtk(binary=False, version=42),
    "fields_binary.vtk": by_vtk(binary=True, version=42),
    "fields_new_ascii.vtk": by_vtk(binary=False, version=51),
    "fields_new_binary.vtk": by_vtk(binary=True, version=51),
    "grid_triangles.vtk": by_vtk(binary=False, version=51, grid=True, cells=F),
    "grid_quads.vtk": by_vtk(binary=True, version=42, grid=True),
    "grid_strips.vtk": by_vtk(binary=True, version=51, grid=True, cells=STRIPS, strips=True),
    "ascii.vtp": vtp("Ascii"),
    "appended.vtp": vtp("Appended", cells=STRIPS, strips=True),
    "mni.obj": mni(F, colouring=0),
    "mni_quads.obj": mni(QUADS, colouring=1),
    "mni_coloured.obj": mni(F, colouring=2),
}


@pytest.mark.parametrize("name", STORED)
def test_every_format_gives_the_same_row(tmp_path, name):
    STORED[name](tmp_path / name)
    table = extract(tmp_path / name)
    assert_close(shape_of(table, "roi"), zg.descriptors(BOX, 4, "cpu"))
    assert table.roi_volume_mm3[0] == pytest.approx(30, rel=1e-12)
    assert table.roi_qc_pieces[0] == 1


def test_strips_are_wound_consistently_as_read(tmp_path):
    STORED["strips.vtk"](tmp_path / "a.vtk")
    mesh = read_mesh(tmp_path / "a.vtk")
    assert trimesh.Trimesh(mesh.vertices, mesh.faces).is_winding_consistent


@pytest.mark.parametrize("name", STORED)
@pytest.mark.parametrize("share", [0, 0.3, 0.6])
def test_a_truncated_mesh_is_refused(tmp_path, name, share):
    STORED[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(zg.FileError, match=name):
        extract(path)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("binary.ply", b"face 12", b"face 99999999999"),
        ("ascii.ply", b"face 12", b"face 99999999999"),
        ("ascii.ply", b"vertex 8", b"vertex 99999999999"),
        ("plain.off", b"8 12", b"99999999999 12"),
        ("plain.off", b"8 12", b"8 99999999999"),
        ("binary.STL", b"\x0c\0\0\0", b"\xff\xff\xff\x7f"),
        ("binary.vtk", b"POINTS 8", b"POINTS 99999999999"),
        ("ascii.vtk", b"POLYGONS 12", b"POLYGONS 99999999999"),
        ("lh.white", b"\0\0\0\x08\0\0\0\x0c", b"\x1f\xff\xff\xff\0\0\0\x0c"),
        ("plain.surf.gii", b'Dim0="8"', b'Dim0="99999999999"'),
    ],
)
def test_an_absurd_count_is_refused(tmp_path, name, old, new):
    STORED[name](path := tmp_path / name)
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new, 1))
    with pytest.raises(zg.FileError, match=name):
        extract(path)


def test_an_open_mesh_needs_close_holes(tmp_path):
    trimesh.Trimesh(V, F[2:]).export(path := tmp_path / "open.ply")
    with pytest.raises(zg.FileError, match=r"is open.*--close-holes"):
        extract(path)
    table = extract(path, close_holes=True)
    assert_close(shape_of(table, "roi"), zg.descriptors(BOX, 4, "cpu"))


@pytest.mark.parametrize("options", [{"regions": "a=1"}, {"split_sides": True}, {"mode": "voxel"}])
def test_options_for_label_maps_are_refused(tmp_path, options):
    exported()(tmp_path / "box.ply")
    with pytest.raises(zg.SettingsError, match="mesh"):
        extract(tmp_path, **options)


def test_an_offset_past_the_cells_is_refused_without_the_memory_that_it_claims(tmp_path):
    vtk(F, version="5.1")(path := tmp_path / "a.vtk")
    path.write_bytes(path.read_bytes().replace(b"33 36", b"33 30000000"))
    tracemalloc.start()
    with pytest.raises(zg.FileError, match="cells do not add up"):
        read_mesh(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6


@pytest.mark.parametrize("scale", [1e120, 1e-120])
def test_absurd_coordinates_are_refused(tmp_path, scale):
    text("OFF", "8 12 0", *rows("", V * scale), *rows("3 ", F))(tmp_path / "a.off")
    with pytest.raises(zg.FileError, match="cannot be mm"):
        read_mesh(tmp_path / "a.off")


def test_vtp_without_its_extra_gives_the_install_line(tmp_path, monkeypatch):
    (tmp_path / "a.vtp").write_text("<VTKFile/>")
    monkeypatch.setitem(sys.modules, "vtkmodules", None)
    with pytest.raises(zg.FileError, match=r'pip install "\.\[vtk\]"'):
        read_mesh(tmp_path / "a.vtp")
