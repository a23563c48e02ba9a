"""A DPC model file. Each group's prompts are mixed and its class features computed beforehand, so DPC costs nothing
at prediction. P and P′ are kept beside them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from ddp.backbone.spec import BackboneSpec
from ddp.base.arrays import Arrays
from ddp.base.errors import DDPError
from ddp.methods.dpc.config import DpcConfig
from ddp.model.container import write_checked


@dataclass(frozen=True)
class DpcModel:
    backbone: BackboneSpec
    config: DpcConfig
    groups: dict[str, list[str]]
    arrays: Arrays  # GROUP/classes, GROUP/visual, GROUP/projector.*, tuned/* and parallel/*
    environment: dict[str, Any] = field(default_factory=dict)  # in which P′ was trained

    def save(self, path: Path) -> None:
        pinned = {"backbone.image_size": self.backbone.image_size}
        header = {
            "method": "dpc",
            "groups": list(self.groups.items()),
            "backbone": self.backbone.model_dump(mode="json") | {"resize": "centre crop, bicubic"},
            "settings": self.config.updated(pinned).model_dump(mode="json", exclude={"runtime"}),
            "environment": self.environment,
        }
        write_checked(path, self.arrays, header)

    @classmethod
    def unpack(cls, arrays: Arrays, header: dict[str, Any]) -> Self:
        if header["method"] != "dpc":
            raise DDPError("Only a DPC model has groups, and this is a DDP model.")
        backbone = BackboneSpec.model_validate(header["backbone"])
        return cls(backbone, DpcConfig.parse(header["settings"]), dict(header["groups"]), arrays, header["environment"])

    def describe(self) -> dict[str, str]:
        lines = {"method": f"DPC on {self.config.learner.name}, {self.config.parallel.reading} reading"}
        groups = {name: f"ω = {self.config.weight(name):g}: {', '.join(own)}" for name, own in self.groups.items()}
        return lines | groups
