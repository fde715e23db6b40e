"""A model as users have stored it. It must open in every later release, so never edit it."""

import json
from math import exp

import pytest

from zernike_gpu.classify import predict

TABLE = "subject,h_volume_mm3,age,site,hand\na,3000,70,A,L\nb,3000,70,new,R\n"
MODEL_2 = {
    "format": "zernike-gpu model",
    "format_version": 2,
    "model": "ridge",
    "classes": ["CTR", "AD"],
    "covariates": [{"name": "age", "levels": None, "average": None}],
    "sites": {"name": "site", "levels": ["a", "b"], "average": [0.5, 0.5]},
    "categories": [{"name": "hand", "levels": ["l", "r"], "average": None}],
    "extraction": {},
    "features": ["h_volume_mm3", "hand=l"],
    "harmonisation": {
        "mean": [3900, 0],
        "slopes": [[-10, 0]],
        "shift": [[200, 0], [-200, 0]],
        "scale": [[0.5, 1], [1.5, 1]],
    },
    "offset": [3900, 0.5],
    "slopes": [[-10, 0]],
    "factor": [0.01, 2],
    "loadings": None,
    "inputs": ["h_volume_mm3", "hand=l"],
    "classifier": {"w": [-0.5, 0.25], "b": -1, "penalty": 1},
    "calibration": {"intercept": -1, "slope": 2},
    "trained_on": [],
}


def test_a_model_in_format_2(tmp_path):
    """Harmonised and standardised, the two rows are (-2, 1) and (-2, -1)."""
    (tmp_path / "t.csv").write_text(TABLE)
    (tmp_path / "m.json").write_text(json.dumps(MODEL_2))
    found = predict(tmp_path / "m.json", tmp_path / "t.csv")
    assert found.prediction.tolist() == ["AD", "CTR"]
    assert found.score.tolist() == pytest.approx([0.25, -0.25])
    assert found.probability.tolist() == pytest.approx([1 / (1 + exp(0.5)), 1 / (1 + exp(1.5))])
