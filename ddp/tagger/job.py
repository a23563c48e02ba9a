"""What `predict` asks of a model file of either kind, in a form that can be sent to another machine."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ddp.base.errors import DDPError
from ddp.library.files import Files
from ddp.model.container import read_checked
from ddp.model.policy import Scores, check_threshold
from ddp.sidecars.record import make_scope
from ddp.tagger.retagging import tag_files
from ddp.tagger.tagger import Tagger


class Tagged(NamedTuple):
    """A piece of a list of files."""

    batches: list[Scores]
    problems: list[DDPError]


@dataclass(frozen=True)
class Request:
    model: Path
    settings: Mapping[str, Any]
    group: str | None  # of a DPC model's classes
    screen: bool
    threshold: float | None
    only_tags: bool  # whether no absent class's score is wanted


class Job:
    def __init__(self, request: Request, checksum: str | None = None) -> None:
        """`checksum` is the one that the model file must have."""
        check_threshold(request.threshold)
        header = read_checked(request.model)[1]
        self.request = request
        self.checksum: str = header["checksum"]
        if checksum not in (None, self.checksum):
            raise DDPError(f"{request.model} has changed since the command started. Give the command again.")
        self._tagger = None
        if request.group is None and header["method"] == "ddp":
            self._tagger = Tagger.load(request.model, request.settings)
            self._tagger.state.require_classes()
            self.classes = self._tagger.classes
            self.runtime = self._tagger.runtime
            self.scope = self._tagger.state.make_scope(request.model)
            return
        from ddp.tagger.dpc_classifier import Classifier

        if request.screen:
            raise DDPError("--screen is for DDP models, and --group for DPC models.")
        self._classifier = Classifier(request.model, request.group, request.settings)
        self.classes = self._classifier.classes
        self.runtime = self._classifier.runtime
        self.scope = make_scope(request.model, self.classes)

    def load(self) -> None:
        """The backbone, which would otherwise come with the first file."""
        if self._tagger:
            _ = self._tagger.predictor.extractor

    def tag(self, files: Files, on_error: Callable[[DDPError], None]) -> Iterator[Scores]:
        asked = self.request
        if not self._tagger:
            return self._classifier.stream(files.names, asked.threshold, on_error)
        return tag_files(self._tagger.predictor, files, asked.screen, asked.threshold, on_error, asked.only_tags)

    def tag_piece(self, piece: Files) -> Tagged:
        problems: list[DDPError] = []
        return Tagged(list(self.tag(piece, problems.append)), problems)


def prepare_worker(request: Request, checksum: str) -> Callable[[Files], Tagged]:
    return Job(request, checksum).tag_piece
