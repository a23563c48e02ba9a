"""Each backbone's time for an image and its peak memory, in `ddp predict` with exact features and an empty store.

python -m benchmarks.backbones NAME...
"""

import os
import sys
import tempfile
from pathlib import Path

from benchmarks.scaling import COLD, measure
from ddp.readers.demo import Scenes, generate

IMAGES = 24
EXACT = "teaching.quick=false"


def main(*names: str) -> None:
    print("| Backbone | One image, s | Each further one, s | Peak GB |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["DDP_CACHE"] = str(Path(folder, ".cache"))
        table = generate(Scenes(train=IMAGES, test=1), Path(folder))
        scenes = Path(folder, "scenes")
        for number, name in enumerate(names):
            model = Path(folder, str(number))
            measure("learn", model, table, "--backbone", name, COLD, EXACT, "data.limit=8", "names.enabled=false")
            one, _ = measure("predict", model, scenes / "test-0000.jpg", "-S", COLD)
            every, memory = measure("predict", model, scenes, "-S", COLD)
            print(f"| `{name}` | {one:.1f} | {(every - one) / IMAGES:.2f} | {memory:.1f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
