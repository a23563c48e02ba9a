"""How much of the exact top 20 a search finds, which looks at the regions of a few photographs only.

python -m benchmarks.recall FOLDER...
"""

import sys

import numpy as np

import ddp
from ddp.base.errors import reporting
from ddp.fit.vocabulary import list_tags
from ddp.library.library import Library

TOP = 20
EXAMPLES = 10


def main(*folders: str) -> None:
    tagger = ddp.create(ddp.LIBRARY_BACKBONE)
    library = tagger.open_library(folders)

    def measure_recall(text: str | None, like: Library) -> float:
        quick, exact = (tagger.match(library, text, like, top)[1] for top in (TOP, len(library)))
        return float(np.isfinite(quick[np.argsort(-exact)[:TOP]]).mean())

    rows = np.random.default_rng(0).choice(len(library), EXAMPLES, replace=False).tolist()
    recalls = {
        "words": [measure_recall(text, library.select([])) for text in list_tags()[1::10] + list_tags()[9::10]],
        "an example": [measure_recall(None, library.select([row])) for row in rows],
    }
    for kind, own in recalls.items():
        print(
            f"{len(library):,} photographs, {len(own)} searches by {kind}: {np.mean(own):.1%}, at worst {min(own):.0%}"
        )


if __name__ == "__main__":
    with reporting():
        main(*sys.argv[1:])
