"""Replay with settings of its own, so that one experiment can have two sizes of memory."""

from ddp.methods.baselines import replay
from ddp.methods.baselines.config import SmallReplayConfig

TITLE = replay.TITLE
Config = SmallReplayConfig
Method = replay.Method
