import pytest

from zernike_gpu.features.registry import FAMILIES
from zernike_gpu.pipeline import running

from . import toy


@pytest.fixture
def with_toy(monkeypatch):
    monkeypatch.setitem(FAMILIES, "slices", toy.REGISTRATION)


@pytest.fixture
def computed(monkeypatch):
    """Each (subject, family) that this process measures. It does so for a few small scans."""
    seen, read_scans = [], running.read_scans

    def spy(tasks, recipe):
        seen.extend((task.scan.subject, family) for task in tasks for family in task.files)
        return read_scans(tasks, recipe)

    monkeypatch.setattr(running, "read_scans", spy)
    return seen
