"""Class names alone, with no label and no training image."""

from ddp.backbone.towers import Backbone
from ddp.base.arrays import Arrays
from ddp.compute.runtime import Runtime
from ddp.methods.names.method import Shares, with_names
from ddp.methods.task import Learned, Scorer, Task
from ddp.sections import ZeroShotConfig

TITLE = "Zero-shot"
NEEDS_TEXT = True
Config = ZeroShotConfig


class Method:
    def __init__(self, config: ZeroShotConfig, backbone: Backbone) -> None:
        self.config = config
        self.backbone = backbone

    def learn(self, earlier: Arrays, task: Task) -> Learned:
        return Learned(with_names(earlier, self.backbone, task.classes))

    def scorer(self, state: Arrays, runtime: Runtime) -> Scorer:
        shares = Shares(state, self.backbone.image.head.patches_match_text).to(runtime.device)
        return lambda features: shares(features) - self.config.threshold
