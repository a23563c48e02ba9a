"""On A+B each backbone has statistics of its own. They are kept as one set of arrays. No torch."""

from collections.abc import Mapping

from ddp.base.arrays import Arrays

PARTNER = "partner."


def joined(states: Mapping[str, Arrays]) -> Arrays:
    return states["gate"] | {PARTNER + name: array for name, array in states.get("partner", {}).items()}


def apart(statistics: Arrays) -> dict[str, Arrays]:
    """Under "gate" and, if there are any, under "partner"."""
    main = {name: array for name, array in statistics.items() if not name.startswith(PARTNER)}
    partner = {name.removeprefix(PARTNER): array for name, array in statistics.items() if name not in main}
    return {"gate": main, "partner": partner} if partner else {"gate": main}
