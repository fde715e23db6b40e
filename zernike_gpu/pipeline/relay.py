"""All that runs in a Dask worker's own process: it hands its work to a process of ours.

Dask pauses a worker for good, or kills it, when its process nears a memory limit that is by
default the machine's memory over its cores. CUDA's libraries alone can exceed that. So the work
passes through here as bytes, and this module imports no numerical library.
"""

import pickle
from functools import cache

from zernike_gpu import __version__
from zernike_gpu.errors import ZernikeError

from .workers import Workers


def relay(call: bytes, version: str) -> bytes:
    """The pickle of what a pickled function returns."""
    if version != __version__:
        raise ZernikeError(
            f"a Dask worker has zernike-gpu {__version__} and this machine {version}; "
            "install one version everywhere"
        )
    answer: bytes = lasting_workers(1).submit(_run, call).result()
    return answer


@cache
def lasting_workers(count: int) -> Workers:
    """These serve every task, and end with the process that started them."""
    return Workers(count)


def _run(call: bytes) -> bytes:
    return pickle.dumps(pickle.loads(call)())
