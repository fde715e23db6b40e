"""How much of the machine a command may use."""

import os

from zernike_gpu.errors import SettingsError


def usable_cores() -> int:
    """The cores that this process may use, under affinity masks, cgroups and SLURM."""
    from joblib import cpu_count

    cores = int(cpu_count())
    granted = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE", "")
    return max(1, min(cores, int(granted))) if granted.isdigit() else cores


def cores_for(jobs: int | None) -> int:
    """As many as the user asked for, or else all."""
    if jobs is not None and jobs < 1:
        raise SettingsError(f"jobs is {jobs}; use 1 or more")
    return jobs or usable_cores()
