"""VTK's XML polydata, which VTK itself reads."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np

from zernike_gpu.kernels.device import HostArray

from .files import MalformedError, missing_extra
from .parsing import sizes_from, triangles_of


def read_vtp(path: Path) -> tuple[HostArray, HostArray]:
    """The vertices and triangles of the .vtp file at `path`."""
    if not find_spec("vtkmodules"):
        raise missing_extra(path, "a mesh in VTK's XML format", "vtk")
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkCommonCore import vtkLogger, vtkOutputWindow, vtkStringOutputWindow
    from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

    # VTK raises nothing. It prints its complaints, and hands over what it has read so far.
    reader = vtkXMLPolyDataReader()
    reader.SetFileName(str(path))
    complaints = vtkStringOutputWindow()
    window, verbosity = vtkOutputWindow.GetInstance(), vtkLogger.GetCurrentVerbosityCutoff()
    vtkOutputWindow.SetInstance(complaints)
    vtkLogger.SetStderrVerbosity(vtkLogger.VERBOSITY_OFF)
    try:
        reader.Update()
    finally:
        vtkOutputWindow.SetInstance(window)
        vtkLogger.SetStderrVerbosity(verbosity)
    surface = reader.GetOutput()
    if complaints.GetOutput() or not surface.GetNumberOfPoints():
        raise MalformedError("VTK cannot read it")

    faces = []
    for cells, strips in ((surface.GetPolys(), False), (surface.GetStrips(), True)):
        numbers = vtk_to_numpy(cells.GetConnectivityArray()).astype(np.int64)
        offsets = vtk_to_numpy(cells.GetOffsetsArray()).astype(np.int64)
        faces.append(triangles_of(numbers, sizes_from(offsets, len(numbers)), strips))
    return vtk_to_numpy(surface.GetPoints().GetData()).astype(float), np.vstack(faces)
