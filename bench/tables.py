"""Synthetic tables of features. `python -m bench.tables [ROWS]` times reading them."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow.csv
import pyarrow.parquet

import zernike_gpu as zg
from zernike_gpu.formats.export import write_table
from zernike_gpu.formats.tables import read_table

PET_REGIONS = "prefrontal cingulate parietal hippocampus parahippocampal precuneus"
SIDES = "left_hippocampus", "right_hippocampus"


def write(path: Path, sizes: dict[str, int], names: list[str], rng, effect: float = 0.5) -> Path:
    """Features that share a few factors, of which the first two rise with the group."""
    severity = np.repeat(np.arange(len(sizes)), list(sizes.values()))
    factors = rng.normal(size=(len(severity), 12))
    factors[:, :2] += effect * severity[:, None]
    loadings = np.random.default_rng(0).normal(size=(12, len(names)))  # alike in every table
    values = factors @ loadings + 2 * rng.normal(size=(len(severity), len(names)))
    columns = {
        "subject": [f"s{number}" for number in range(len(severity))],
        "group": [list(sizes)[level] for level in severity],
    }
    write_table(path, ".csv", [columns | dict(zip(names, values.T))])
    return path


def multimodal_names() -> list[str]:
    names = [f"hippocampus_zernike_{n}_{ell}" for n, ell in zg.descriptor_indices()]
    names += [f"{side}_icv_share" for side in SIDES]
    return names + [f"{t}_{region}_suvr" for t in ("fdg", "pib") for region in PET_REGIONS.split()]


def radiomics_names() -> list[str]:
    names = [f"{side}_texture_{name}" for side in SIDES for name in zg.TEXTURE_FEATURES]
    return [*names, "hippocampus_relative_volume", "hippocampus_asymmetry_index"]


def saved_forms(plain: Path) -> dict[Path, dict]:
    """The same table as people save it, with what pandas and Arrow must be told to read each."""
    text = plain.read_bytes()
    quoted = b'"' + text.replace(b",", b'","').replace(b"\n", b'"\n"').removesuffix(b'"')
    forms = {plain: {}}
    for name, data, options in [
        ("quoted.csv", quoted, {}),
        ("titled.csv", b"Our cohort\n\n" + text + b"\n", {"skiprows": 2}),
        ("commas.csv", text.replace(b",", b";").replace(b".", b","), {"sep": ";", "decimal": ","}),
    ]:
        plain.with_name(name).write_bytes(data)
        forms[plain.with_name(name)] = options
    pyarrow.parquet.write_table(pyarrow.csv.read_csv(plain), plain.with_suffix(".parquet"))
    return forms | {plain.with_suffix(".parquet"): {}}


def by_us(path: Path, names: list[str], options: dict) -> np.ndarray:
    return read_table(path, ["subject"]).matrix(names)


def by_pandas(path: Path, names: list[str], options: dict) -> np.ndarray:
    frame = pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path, **options)
    return frame[names].to_numpy()


def by_arrow(path: Path, names: list[str], options: dict) -> np.ndarray:
    if path.suffix == ".parquet":
        table = pyarrow.parquet.read_table(path)
    else:
        table = pyarrow.csv.read_csv(
            path,
            pyarrow.csv.ReadOptions(skip_rows=options.get("skiprows", 0), block_size=1 << 24),
            pyarrow.csv.ParseOptions(delimiter=options.get("sep", ",")),
            pyarrow.csv.ConvertOptions(decimal_point=options.get("decimal", ".")),
        )
    return np.array([table[name].to_numpy() for name in names]).T


def cpu_seconds(reader: Callable, path: Path, options: dict, right: pd.DataFrame) -> float:
    """The best of three runs. The tolerance is for pandas' parser, which does not round exactly."""
    seconds = []
    for _ in range(3):
        start = time.process_time()
        values = reader(path, list(right), options)
        seconds.append(time.process_time() - start)
        np.testing.assert_allclose(values, right, rtol=1e-12, atol=1e-15)
    return min(seconds)


def main(rows: int = 50_000, columns: int = 400) -> None:
    names = [f"feature_{number}" for number in range(columns)]
    print(f"CPU seconds from a file to a matrix of {rows:,} rows and {columns} columns")
    print(f"{'':16}{'read_table':>12}{'pandas':>12}{'Arrow':>12}")
    with TemporaryDirectory() as folder:
        plain = write(Path(folder, "plain.csv"), {"CN": rows}, names, np.random.default_rng(0))
        right = pd.read_csv(plain, engine="pyarrow")[names]
        for path, options in saved_forms(plain).items():
            readers = by_us, by_pandas, by_arrow
            seconds = [cpu_seconds(reader, path, options, right) for reader in readers]
            print(f"{path.name:16}" + "".join(f"{each:12.4f}" for each in seconds))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
