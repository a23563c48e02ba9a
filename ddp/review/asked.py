"""What a request from the page may say."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field, NonNegativeInt

from ddp.base.errors import DDPError
from ddp.model.model import Model
from ddp.review.sidecar_run import Choice

MAX_SHIFT = 12

Key = Annotated[bytes, BeforeValidator(lambda text: bytes.fromhex(str(text)))]


class Asked(BaseModel):
    """Each address reads its own part."""

    identity: str = ""  # of a class
    name: str = ""  # a class's new name, or its new keyword
    keywords: list[str] = []
    text: str | None = None
    like: list[Key] = []
    shown: list[Key] = []
    answers: dict[Key, bool | None] = {}  # None takes one back
    choices: dict[str, Choice] = {}
    view: Literal["all", "search", "tagged", "questions", "check", "answered", "threshold"] = "all"
    page: NonNegativeInt = 0
    shift: Annotated[float, Field(ge=-MAX_SHIFT, le=MAX_SHIFT)] | None = None
    photo: Key = b""
    version: str = ""
    tab: str = ""

    def find_class(self, model: Model) -> str:
        """Its name, as it is now."""
        if self.identity not in model.identities:
            raise DDPError("That class has been removed.")
        return model.identities[self.identity]
