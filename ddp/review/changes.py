"""The changes that the page can make to the model. Each is what a command does, and can be undone and redone."""

from collections.abc import Callable

from ddp.base.errors import DDPError, format_count
from ddp.data.dataset import clean_name
from ddp.review.asked import Asked
from ddp.review.session import ReviewSession
from ddp.review.store import Change
from ddp.tagger.quality import GOOD_PRECISION
from ddp.tagger.tagger import Tagger

ANSWER_WORDS = {True: "a Yes", False: "a No", None: "taking back an answer"}


def _plan_making(session: ReviewSession, asked: Asked) -> Change:
    def make(tagger: Tagger) -> Tagger:
        if clean_name(asked.name) in tagger.classes:
            raise DDPError(f"There is a class {asked.name!r} already. Open it to improve it, or choose another name.")
        return tagger.teach(asked.name, asked.text, session.select(asked.like), (), session.require_library())

    return Change(f"making {asked.name}", make, asked.tab)


def _plan_adopting(session: ReviewSession, asked: Asked, notes: list[str]) -> Change:
    def adopt(tagger: Tagger) -> Tagger:
        library = session.require_library()
        keywords = {
            tag: rows for tag, rows in session.list_keywords(library).items() if "|".join(tag) in asked.keywords
        }
        if not keywords:
            raise DDPError("No photograph has that keyword any more.")
        verdicts = tagger.adopt_keywords(library, keywords=keywords)
        notes[:] = [f"“{own.keyword}” is left out: {own.reason.rstrip('.')}." for own in verdicts if own.reason]
        if len(notes) == len(verdicts):
            raise DDPError(" ".join(notes))
        return tagger

    taken = asked.keywords[0] if len(asked.keywords) == 1 else format_count(len(asked.keywords), "keyword")
    return Change(f"taking {taken}", adopt, asked.tab)


def _plan_answers(session: ReviewSession, asked: Asked) -> Change:
    """Without any, the class is fitted to the folder as it is now."""
    given = list(asked.answers.items())
    yes, no, withdrawn = (session.select(key for key, answer in given if answer is own) for own in (True, False, None))

    def answer(tagger: Tagger) -> Tagger:
        name = asked.find_class(tagger.state)
        return tagger.withdraw(name, withdrawn).teach(name, None, yes, no, session.require_library())

    def split() -> tuple[Change, Change]:
        earlier, last = (asked.model_copy(update={"answers": dict(part)}) for part in (given[:-1], given[-1:]))
        return _plan_answers(session, earlier), _plan_answers(session, last)

    name = asked.find_class(session.tagger.state)
    if not given:
        return Change(f"a new look for {name}", answer, asked.tab)
    photo, last = given[-1]
    return Change(f"{ANSWER_WORDS[last]} for {name}", answer, asked.tab, photo, split if given[1:] else None)


def _plan_for_class(session: ReviewSession, what: str, asked: Asked) -> Change:
    def rename(tagger: Tagger, name: str) -> object:
        return tagger.rename(name, asked.name, session.library or None)

    def set_precision(tagger: Tagger, name: str) -> object:
        return tagger.set_threshold(name, precision=GOOD_PRECISION, library=session.require_library())

    kinds: dict[str, tuple[str, Callable[[Tagger, str], object]]] = {
        "rename": ("renaming", rename),
        "remove": ("removing", Tagger.remove),
        "keyword": ("the new keyword of", lambda tagger, name: tagger.teach(name, tag=asked.name or name)),
        "check": ("starting a check of", lambda tagger, name: tagger.ask(name, session.require_library(), check=True)),
        "threshold": ("moving the threshold of", lambda tagger, name: tagger.move_threshold(name, asked.shift or 0)),
        "precision": ("moving the threshold of", set_precision),
    }
    if what not in kinds:
        raise DDPError(f"There is no change {what!r}.")
    words, act = kinds[what]
    name = asked.find_class(session.tagger.state)
    return Change(f"{words} {name}", lambda tagger: act(tagger, asked.find_class(tagger.state)), asked.tab)


def make_change(session: ReviewSession, what: str, asked: Asked) -> list[str]:
    """It gives what the user should be told."""
    store = session.store
    notes: list[str] = []
    match what:
        case "make":
            store.change(_plan_making(session, asked))
        case "adopt":
            store.change(_plan_adopting(session, asked, notes))
        case "answer":
            store.change(_plan_answers(session, asked))
        case "undo":
            store.undo(asked.version)
        case "redo":
            store.redo(asked.version)
        case "preview-sidecars" | "write-sidecars":
            session.run_sidecars(asked.choices, dry_run=what == "preview-sidecars")
        case _:
            store.change(_plan_for_class(session, what, asked))
    return notes
