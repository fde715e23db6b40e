import ast
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

from .support.studies import cohort, read, run

ROOT = Path(__file__).parents[1]
DISTRIBUTIONS = {
    "cuml": "cuml-cu13",
    "cupy": "cupy-cuda13x",
    "cupyx": "cupy-cuda13x",
    "fontTools": "fonttools",
    "nrrd": "pynrrd",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "vtkmodules": "vtk",
}


def imported_distributions():
    modules = set()
    for folder in ("zernike_gpu", "kernels", "classify"):
        for path in (ROOT / folder).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.Import):
                    modules.update(alias.name.partition(".")[0] for alias in node.names)
                elif isinstance(node, ast.ImportFrom) and not node.level:
                    modules.add(node.module.partition(".")[0])
    libraries = modules - sys.stdlib_module_names - {"zernike_gpu"}
    return {DISTRIBUTIONS.get(name, name.replace("_", "-")) for name in libraries}


def names_in(requirements):
    return {re.match(r"[\w-]+", requirement)[0] for requirement in requirements}


def test_the_libraries_that_are_imported_are_those_that_are_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    base, imported = names_in(project["dependencies"]), imported_distributions()
    extras = project["optional-dependencies"]
    for_users = [names_in(extras[name]) for name in extras.keys() - {"dev", "nvrtc"}]
    assert imported - base.union(*for_users) == set()
    assert base - imported == set()


@pytest.mark.parametrize("symlinks", [True, False], ids=["symlinks", "no symlinks"])
def test_the_wheel_is_whole_and_runs_outside_the_checkout(tmp_path, monkeypatch, symlinks):
    source, site = tmp_path / "source", tmp_path / "site"
    junk = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "demo", "dist")
    shutil.copytree(ROOT, source, symlinks=True, ignore=junk)
    wanted = {
        str(path.relative_to(source)).removeprefix("zernike_gpu/")
        for folder in ("zernike_gpu", "kernels", "classify")
        for path in (source / folder).rglob("*")
        if path.is_file()
    }
    if not symlinks:  # Git then checks each link out as a small file.
        for name in ("kernels", "classify"):
            (source / "zernike_gpu" / name).unlink()
            (source / "zernike_gpu" / name).write_text(f"../{name}")
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", source, "-o", tmp_path]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        names = {name for name in wheel.namelist() if ".dist-info/" not in name}
        wheel.extractall(site)
    assert names == {f"zernike_gpu/{name}" for name in wanted}

    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.chdir(tmp_path)
    where = "import zernike_gpu.kernels as k; print(k.__file__)"
    assert str(site) in subprocess.check_output([sys.executable, "-c", where], text=True)
    if symlinks:
        assert run("extract", cohort(tmp_path / "labels", 3), "-o", "features.csv")[0] == 0
        assert run("qc", "features.csv", "--show", "1")[0] == 0  # This needs the templates.
        assert len(read("features.qc.csv")) == 3
