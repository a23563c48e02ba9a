"""The command line."""

from ddp.base.errors import silence_interrupts

silence_interrupts()
