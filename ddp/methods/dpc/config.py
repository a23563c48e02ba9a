"""What sets the four prompt learners apart, and the sections of dpc/params.yaml."""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple, Self, TypeVar

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from ddp.base.settings import Auto, Settings
from ddp.sections import BackboneConfig, RuntimeConfig

LearnerName = Literal["coop", "maple", "promptsrc", "promptkd"]
T = TypeVar("T")
Weight = Annotated[float, Field(ge=0, le=1)]


class Schedule(NamedTuple):
    lr: float
    epochs: int
    batch_size: int


@dataclass(frozen=True)
class Kind:
    native: Schedule
    visual: Literal["none", "mapped from text", "own"]
    length: int = 4  # vectors in a prompt
    first_words: str | None = None  # where block 1's text prompt starts, if not at random
    template: str = "{}."  # what follows the prompt
    deep: bool = True  # whether later blocks have prompts too
    regularised: bool = False  # by PromptSRC's consistency terms and its aggregation of snapshots
    distils: bool = False  # a student from a teacher
    paper_weight: float = 0.2  # ω for the base classes, in the paper's reading


KINDS: dict[LearnerName, Kind] = {
    "coop": Kind(Schedule(0.002, 200, 32), "none", deep=False),
    "maple": Kind(
        Schedule(0.0035, 5, 4), "mapped from text", length=2, first_words="a photo", template="of a {}.", paper_weight=1
    ),
    "promptsrc": Kind(Schedule(0.0025, 20, 4), "own", first_words="a photo of a", regularised=True),
    "promptkd": Kind(Schedule(0.005, 20, 8), "own", distils=True),
}
TEACHER = KINDS["promptsrc"]
COMPARISON = Schedule(0.002, 20, 32)
TRANSFER = Schedule(0.0035, 5, 32)


class FewShotData(Settings):
    path: str = "data/demo_single.yaml"
    shots: PositiveInt = 16
    """The training images of a class."""
    template: Auto | Annotated[str, Field(pattern=r"\{\}")] = "auto"
    """The zero-shot sentence, with `{}` for the class."""


class ProtocolConfig(Settings):
    name: Literal["base_to_new", "transfer"] = "base_to_new"
    """`base_to_new` trains on the first half of the classes. `transfer` trains on all, and tests on `targets`."""
    seeds: Annotated[list[NonNegativeInt], Field(min_length=1)] = Field(default_factory=lambda: [1])
    """The paper takes `[1, 2, 3]`. Base and New are averaged before H."""
    targets: list[str] = Field(default_factory=list)

    @model_validator(mode="after")
    def _targets_fit(self) -> Self:
        if bool(self.targets) != (self.name == "transfer"):
            raise ValueError("protocol.name=transfer needs protocol.targets, and base_to_new takes none")
        return self


class TeacherConfig(BackboneConfig):
    name: str = "ViT-L-14-quickgelu:openai"
    """The backbone of PromptKD's teacher."""
    epochs: Auto | PositiveInt = "auto"


class LearnerConfig(Settings):
    name: LearnerName = "coop"
    """The prompt learner."""
    schedule: Literal["comparison", "native"] = "comparison"
    """`comparison` is rate 0.002, 20 epochs and batch 32. A transfer takes 5 epochs at 0.0035."""
    epochs: Auto | PositiveInt = "auto"
    lr: Auto | PositiveFloat = "auto"
    batch_size: Auto | PositiveInt = "auto"
    depth: Auto | PositiveInt = "auto"
    """The prompted blocks: 9, or 3 in a transfer, and 1 for CoOp."""


class ParallelConfig(Settings):
    reading: Literal["released", "paper"] = "released"
    """Whether to follow the authors' code or their paper."""
    epochs: Auto | PositiveInt = "auto"
    lr: Auto | PositiveFloat = "auto"
    """`auto` is the paper's rate, or the learner's if that is lower. A higher one can undo what the learner found."""
    anchors: Auto | PositiveInt = "auto"
    """The paper's b. `auto` takes the paper's largest b and K whose product is below the base classes."""
    top: Auto | PositiveInt = "auto"
    """The paper's K."""
    negatives: Literal["shots", "all"] = "shots"
    """`all` draws from the whole training split, which is no longer few-shot."""


class CollaborationConfig(Settings):
    base_weight: Auto | Weight = "auto"
    """ω for the base classes."""
    new_weight: Weight = 0.0
    """ω for the new classes."""
    grid: list[Weight] = Field(default_factory=lambda: [0.0, 0.2, 0.5, 1.0])
    """The values of ω that are plotted."""


def _choose(value: T | Auto, default: T) -> T:
    return default if isinstance(value, str) else value


class DpcConfig(Settings):
    data: FewShotData = FewShotData()
    protocol: ProtocolConfig = ProtocolConfig()
    backbone: BackboneConfig = BackboneConfig()
    teacher: TeacherConfig = TeacherConfig()
    learner: LearnerConfig = LearnerConfig()
    parallel: ParallelConfig = ParallelConfig()
    collaboration: CollaborationConfig = CollaborationConfig()
    runtime: RuntimeConfig = RuntimeConfig()

    @model_validator(mode="after")
    def _one_process(self) -> Self:
        if self.runtime.processes * self.runtime.nodes > 1:
            raise ValueError("DPC runs in one process, since its losses span the batch: set runtime.processes=1")
        return self

    @property
    def transfer(self) -> bool:
        return self.protocol.name == "transfer"

    @property
    def kind(self) -> Kind:
        return KINDS[self.learner.name]

    def _for_protocol(self, schedule: Schedule) -> Schedule:
        return TRANSFER._replace(batch_size=schedule.batch_size) if self.transfer else schedule

    def _defaults(self, kind: Kind) -> Schedule:
        return self._for_protocol(kind.native if self.learner.schedule == "native" else COMPARISON)

    @property
    def learner_schedule(self) -> Schedule:
        own = self.learner
        lr, epochs, batch_size = self._defaults(self.kind)
        return Schedule(_choose(own.lr, lr), _choose(own.epochs, epochs), _choose(own.batch_size, batch_size))

    @property
    def teacher_schedule(self) -> Schedule:
        default = self._defaults(TEACHER)
        return default._replace(epochs=_choose(self.teacher.epochs, default.epochs))

    def parallel_schedule(self, classes: int) -> Schedule:
        paper_lr, epochs, _ = self._for_protocol(COMPARISON)
        lr = min(paper_lr, self.learner_schedule.lr)
        return Schedule(_choose(self.parallel.lr, lr), _choose(self.parallel.epochs, epochs), self.sampler(classes)[0])

    def sampler(self, classes: int) -> tuple[int, int]:
        """b and K: the largest of the paper's pairs whose product is below the number of base classes."""
        anchors, top = next((pair for pair in ((4, 8), (2, 8), (2, 2)) if pair[0] * pair[1] < classes), (1, 2))
        return _choose(self.parallel.anchors, anchors), _choose(self.parallel.top, top)

    @property
    def depth(self) -> int:
        return _choose(self.learner.depth, 3 if self.transfer else 9) if self.kind.deep else 1

    def aggregation(self, epochs: int) -> tuple[float, float]:
        """μ and σ of PromptSRC's Gaussian over the epochs. It stretches with a run that is longer than the paper's."""
        mean, spread = (6, 10) if self.transfer else (15, 1)
        stretch = max(1, epochs / self._for_protocol(COMPARISON).epochs)
        return mean * stretch, spread * stretch

    def weight(self, group: str) -> float:
        """ω for the base classes, or for any other group."""
        if group != "base":
            return self.collaboration.new_weight
        default = self.kind.paper_weight if self.parallel.reading == "paper" else 1.0
        return _choose(self.collaboration.base_weight, default)
