"""Checks of `classify` on public data: `python -m bench.published DATA`."""

import logging
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer
from scipy import ndimage

import zernike_gpu as zg
from zernike_gpu.classify import run_study

from .populations import labelled


def _auc(study, feature_set: str, table: str = "results") -> pd.Series:
    rows = study.tables[table].query("protocol == 'nested' and metric == 'auc'")
    return rows[rows.feature_set == feature_set].iloc[0]


def epilepsy(data: Path) -> tuple[pd.Series, pd.Series]:
    """The AUC of shape with volume, and its gain over volume."""
    table = zg.extract(data / "epilepsy/meshes")
    study = run_study(table, "group", labels=data / "epilepsy/participants.tsv", paper=False)
    return _auc(study, "shape+raw_volume"), _auc(study, "shape+raw_volume", "differences")


def lost_to_random_sites(data: Path, draws: int, sites: int = 57) -> np.ndarray:
    """The AUC that OASIS-1 loses when meaningless sites are a covariate."""
    table = pd.read_csv(data / "tables/OASIS-hippocampus.csv")

    def auc(**options) -> float:
        call = {"contrasts": "0:0.5+1+2", "feature_sets": "volume=*HippoVol", "paper": False}
        return _auc(run_study(table, "CDR", **call, **options), "volume").estimate

    plain, losses = auc(), []
    for seed in range(draws):
        table["site"] = np.random.default_rng(seed).integers(sites, size=len(table))
        losses.append(plain - auc(covariates="site"))
    return np.array(losses)


def _scanned_again(rng: np.random.Generator, mask: zg.Mask) -> zg.Mask:
    """Off the grid by part of a voxel, and with noise at its border."""
    blurred = ndimage.gaussian_filter(np.pad(mask.array, 3).astype(float), 0.6)
    moved = ndimage.shift(blurred, rng.uniform(-0.5, 0.5, 3), order=1)
    return zg.Mask(moved + rng.normal(0, 0.05, moved.shape) > 0.5, mask.affine)


def repeated(data: Path, draws: int, people: int = 40, scans: int = 3) -> pd.DataFrame:
    """Real hippocampi, each several times under unrelated ids, with a random label a person."""
    rng = np.random.default_rng(0)
    files = sorted((data / "msd/labels").glob("*.nii.gz"))[:people]
    masks = [zg.load(file, regions="hippocampus=1+2")["hippocampus"] for file in files]
    owners = rng.permutation(np.arange(people).repeat(scans))
    transformer = zg.ZernikeDescriptors(region="hippocampus").set_output(transform="pandas")
    features = transformer.fit_transform([_scanned_again(rng, masks[owner]) for owner in owners])
    rows = []
    for _ in range(draws):
        table = labelled(features, rng.permutation(np.arange(people) % 2)[owners])
        study = run_study(table, "group", paper=False)
        unguarded = run_study(table, "group", person="subject", paper=False)
        rows.append(
            {
                "people found": study.about["people"],
                "AUC": _auc(study, "shape").estimate,
                "better than chance": _auc(study, "shape").low > 0.5,
                "AUC with every scan": _auc(unguarded, "shape").estimate,
            }
        )
    return pd.DataFrame(rows)


def main(data: Annotated[Path, typer.Argument(help="Real data: see docs/development.md.")]) -> None:
    logging.disable(logging.INFO)
    auc, gain = epilepsy(data)
    print(f"epilepsy: AUC {auc.estimate:.3f} ({auc.low:.3f} to {auc.high:.3f}); the target is 0.93")
    print(f"  its gain over volume: {gain.estimate:.3f} ({gain.low:.3f} to {gain.high:.3f})")
    losses = lost_to_random_sites(data, draws=20)
    print(f"OASIS-1, 57 random sites: loses {losses.mean():.4f}, and at most {losses.max():.4f}")
    repeats = repeated(data, draws=100).mean()
    print(f"40 people in 120 scans, random labels:\n{repeats.round(3).to_string()}")
    meets = auc.estimate >= 0.93 and gain.low > 0 and losses.max() < 0.02
    raise typer.Exit(0 if meets and repeats["better than chance"] <= 0.07 else 1)


if __name__ == "__main__":
    typer.run(main)
