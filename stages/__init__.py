"""One thin script for each stage of dvc.yaml."""

from ddp.base.errors import silence_interrupts

silence_interrupts()
