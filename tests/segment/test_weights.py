import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from io import BytesIO
from pathlib import PurePath
from pickle import UnpicklingError

import pytest

import zernike_gpu as zg
from zernike_gpu.segment import weights


@pytest.fixture
def server(stand_in, tmp_path, monkeypatch):
    """A local server of the stand-in weights, with its `folder` and the `requests` that it got."""
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    folder = shutil.copytree(stand_in, tmp_path / "served")
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as local:
        local.folder, local.requests = folder, requests
        monkeypatch.setattr(weights, "ADDRESS", f"http://127.0.0.1:{local.server_port}/")
        monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv(weights.VARIABLE)
        threading.Thread(target=local.serve_forever, args=[0.01]).start()
        yield local
        local.shutdown()


def test_they_are_fetched_once_and_again_if_damaged(server, tmp_path):
    served = {key: (server.folder / file.name).read_bytes() for key, file in weights.FILES.items()}
    assert weights.weights_in(None) == weights.weights_in(None) == served
    assert len(server.requests) == 3
    (tmp_path / "cache/hippodeep/hippodeep.pt").write_bytes(b"damaged")
    assert weights.weights_in(None) == served
    assert server.requests[3:] == ["/hippodeep.pt"]


@pytest.mark.parametrize("fault", ["SHA256", "404"])
def test_a_wrong_download_is_not_kept(server, tmp_path, fault):
    (server.folder / "hippodeep.pt").write_bytes(b"another file")
    if fault == "404":
        (server.folder / "hippodeep.pt").unlink()
    with pytest.raises(zg.SettingsError, match=f"hippodeep.pt could not be .*{fault}.*--weights"):
        weights.weights_in(None)
    assert not (tmp_path / "cache/hippodeep/hippodeep.pt").exists()


def test_a_named_folder_is_checked_and_never_filled(server):
    (server.folder / "hippodeep.pt").write_bytes(b"another file")
    with pytest.raises(zg.SettingsError, match="SHA-256 is not that of the published file"):
        weights.weights_in(server.folder)
    (server.folder / "hippodeep.pt").unlink()
    with pytest.raises(zg.SettingsError, match=r"hippodeep\.pt: No such file"):
        weights.weights_in(server.folder)
    assert not server.requests


def test_only_tensors_are_unpickled():
    import torch

    from zernike_gpu.segment.networks import Networks

    torch.save({"layer": PurePath("an object")}, file := BytesIO())
    with pytest.raises(UnpicklingError, match="Weights only"):
        Networks.load(dict.fromkeys(weights.FILES, file.getvalue()), "cpu")
