"""The demo's own commands with `--device cuda`, against the CPU."""

import shutil

import pandas as pd
from typer.testing import CliRunner

from zernike_gpu import demo
from zernike_gpu.cli import app


def test_the_demo_gives_the_same_tables_on_the_gpu(cupy, launches, tmp_path, monkeypatch):
    monkeypatch.setattr("zernike_gpu.cli.show_messages", lambda: None)
    monkeypatch.setattr(demo, "GROUPS", {"CTR": (10, 0.0), "AD": (10, 1.0)})
    demo.write_cohort(tmp_path / "cpu")
    shutil.copytree(tmp_path / "cpu", tmp_path / "cuda")
    for device in ("cpu", "cuda"):
        assert not launches
        for arguments in demo.commands(tmp_path / device, device):
            if arguments[0] == "classify":
                arguments += ["--resamples", "5"]
            if "--device" in arguments:
                result = CliRunner().invoke(app, arguments, catch_exceptions=False)
                assert result.exit_code == 0, result.output
    kernels = {kernel.split("<")[0] for kernel, _ in launches}
    assert kernels >= {"sum_faces", "score_candidates", "fit_svms", "signed_distances"}

    tables = {path.relative_to(tmp_path / "cpu") for path in (tmp_path / "cpu").rglob("*.csv")}
    assert {table.name for table in tables} >= {"features.csv", "results.csv", "p_values.csv"}
    for table in sorted(tables):
        on_cpu, on_gpu = (pd.read_csv(tmp_path / device / table) for device in ("cpu", "cuda"))
        # An SVM stops at a duality gap of 1e-8, so its scores are uncertain by the square root.
        tolerance = 1e-9 if table.name == "features.csv" else 1e-4
        pd.testing.assert_frame_equal(
            on_gpu, on_cpu, rtol=tolerance, atol=tolerance, obj=str(table)
        )
