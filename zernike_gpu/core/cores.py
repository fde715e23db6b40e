"""How much of the machine a command may use."""

import os


def usable_cores() -> int:
    """The cores that this process may use, under affinity masks, cgroups and SLURM."""
    from joblib import cpu_count

    cores = int(cpu_count())
    granted = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE", "")
    return max(1, min(cores, int(granted))) if granted.isdigit() else cores
