"""hippodeep's weights, by Benjamin Thyreau, under the MIT licence, fetched on first use."""

import logging
import os
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from zernike_gpu.errors import SettingsError

logger = logging.getLogger("zernike_gpu")

VARIABLE = "ZERNIKE_GPU_WEIGHTS"
COMMIT = "310305fe5a928b1da3e98e7c1384490881690593"
ADDRESS = f"https://raw.githubusercontent.com/bthyreau/hippodeep_pytorch/{COMMIT}/torchparams/"
_LARGEST_FILE = 1 << 24  # Bytes. The published ones have 2 MB at most.


class WeightsFile(NamedTuple):
    name: str
    sha256: str


FILES = {
    "head": WeightsFile(
        "params_head_00075_00000.pt",
        "f50ada0f3e6011955f00a05e6da070b1528adde30a80b802f8a73ea9d918cff9",
    ),
    "affine": WeightsFile(
        "paramsaffineta_00079_00000.pt",
        "070fce2921a3d333eb85560c0873c65c91cc4c41ac99c219e4f3172cc43333b7",
    ),
    "hippocampus": WeightsFile(
        "hippodeep.pt", "38d9340ad960958618fd6235385a9a20f8d7c1840696e6180dac7598847e1846"
    ),
}


def hashes() -> dict[str, str]:
    """Each file's SHA-256, by its name."""
    return {file.name: file.sha256 for file in FILES.values()}


def weights_in(folder: Path | None) -> dict[str, bytes]:
    """Each network's file, checked against its hash.

    Args:
        folder: Where the files are. By default it is the folder in ZERNIKE_GPU_WEIGHTS, or else
            the user's cache, which is filled if need be. A folder that is named is only read.
    """
    folder = folder or Path(os.environ.get(VARIABLE) or _fetch())
    return {network: _checked(folder / file.name, file.sha256) for network, file in FILES.items()}


def _remedy() -> str:
    return (
        f"copy {', '.join(hashes())} from {ADDRESS} into a folder, and name it with --weights "
        f"or {VARIABLE}"
    )


def _fetch() -> Path:
    import pooch

    folder = Path(pooch.os_cache("zernike-gpu"), "hippodeep")
    if not all((folder / name).exists() for name in hashes()):
        logger.info("fetching hippodeep's weights (4 MB, MIT licence) into %s", folder)
    pooch.get_logger().setLevel(logging.WARNING)
    store = pooch.create(folder, ADDRESS, registry=hashes())
    for name in hashes():
        try:
            store.fetch(name)
        except (
            OSError,
            ValueError,
        ) as error:  # requests' errors are the first; a wrong hash, the second.
            cause = " ".join(str(error).split())[:300]
            raise SettingsError(f"{name} could not be fetched ({cause}); {_remedy()}") from None
    return folder


def _checked(path: Path, expected: str) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST_FILE)
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}; {_remedy()}") from None
    if sha256(data).hexdigest() != expected:
        raise SettingsError(f"{path}: its SHA-256 is not that of the published file; {_remedy()}")
    return data
