"""How many processors this job may use, which on a cluster is far fewer than the machine has."""

import os
from functools import cache


@cache
def count_processors() -> int:
    """By the process's affinity, a container's quota and Slurm's allocation."""
    from joblib import cpu_count

    return min(cpu_count(), int(os.environ.get("SLURM_CPUS_PER_TASK") or cpu_count()))
