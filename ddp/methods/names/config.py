"""The `names` section of the settings."""

from ddp.base.settings import Settings


class NamesConfig(Settings):
    enabled: bool = False
