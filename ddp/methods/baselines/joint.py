"""The upper bound: one training on every task's images, with all labels."""

from ddp.methods.baselines.config import JointConfig
from ddp.methods.baselines.trained import Trained

TITLE = "Joint"
Config = JointConfig
Method = Trained[JointConfig]
ALL_AT_ONCE = True
