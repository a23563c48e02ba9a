"""`python -m stages NAME [ARGUMENT...]` runs `main` of stages/NAME.py."""

import sys

from ddp.base.errors import reporting
from stages.launch import run_stage

with reporting():
    run_stage(*sys.argv[1:])
