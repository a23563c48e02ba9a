"""Indexing with Ray's workers of one core each, beside one process on all cores.

python -m benchmarks.cluster PHOTOGRAPHS [--counts 32 288] [--backbone NAME]

Each run starts with an empty store. The difference between the two counts leaves the start-up out.
"""

import argparse
import os
import tempfile
from itertools import islice
from pathlib import Path

from benchmarks.scaling import measure
from ddp.readers.walk import find_images


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photographs", type=Path)
    parser.add_argument("--counts", type=int, nargs=2, default=[32, 288])
    parser.add_argument("--backbone", default="siglip2-b")
    arguments = parser.parse_args()
    few, many = arguments.counts
    print(f"| | Seconds for {few} | For {many} | Photographs a second between them |\n|---|--:|--:|--:|")
    for title, options in {"One process": (), "Ray": ("--ray", "local")}.items():
        seconds = []
        for count in arguments.counts:
            with tempfile.TemporaryDirectory() as folder:
                os.environ["DDP_CACHE"] = folder
                listed = Path(folder, "list")
                listed.write_text("".join(f"{path}\n" for path in islice(find_images(arguments.photographs), count)))
                seconds.append(measure("index", "--files", listed, "--backbone", arguments.backbone, *options)[0])
        print(f"| {title} | {seconds[0]:.1f} | {seconds[1]:.1f} | {(many - few) / (seconds[1] - seconds[0]):.2f} |")


if __name__ == "__main__":
    main()
