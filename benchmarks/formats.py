"""Arrow's files, Lance and a file for each photograph, as places for a library's regions. It needs `pylance`.

python -m benchmarks.formats [COUNT]
"""

import hashlib
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
import torch

from benchmarks.timing import in_turns
from ddp.features.parts import Parts, split_digests
from ddp.features.store import FeatureCache
from ddp.library.packing import MOST

SHAPE = (33, 768)


def main(count: str = "20000") -> None:
    random = np.random.default_rng(0)
    values = random.integers(-127, 128, (int(count), *SHAPE), np.int8)
    digests = [hashlib.sha256(str(row).encode()).hexdigest() for row in range(len(values))]
    keys = split_digests(digests)
    with tempfile.TemporaryDirectory() as folder:
        files, parts = FeatureCache(Path(folder, "files"), SHAPE, "i1"), Parts(Path(folder))
        for digest, own in zip(digests, values, strict=True):
            files.put(digest, own)
        for start in range(0, len(values), MOST):
            parts.add({"digest": keys[start : start + MOST], "values": values[start : start + MOST]}, {})
        column = pa.FixedSizeListArray.from_arrays(values.ravel(), values[0].size)
        dataset = lance.write_dataset(pa.table({"values": column}), f"{folder}/lance")

        def list_readers(rows: np.ndarray) -> dict[str, Callable[[], object]]:
            """Each looks at every value."""

            def read_lance() -> object:
                batches = dataset.to_batches() if len(rows) == len(values) else dataset.take(rows).to_batches()
                return [batch["values"].flatten().to_numpy().max() for batch in batches]

            return {
                "Arrow": lambda: [
                    [own.arrays["values"][row].max() for row in own.rows] for own in parts.find(keys[rows])
                ],
                "Lance": read_lance,
                "single files": lambda: [np.asarray(files.get(digests[row])).max() for row in rows],
            }

        for title, share in {"All rows": 1, "5% of them": 0.05}.items():
            rows = np.flatnonzero(random.random(len(values)) < share)
            timings = in_turns(list_readers(rows), torch.device("cpu"), 3, 1)
            print(f"{title}:", ", ".join(f"{name} {1000 * own.seconds:.0f} ms" for name, own in timings.items()))


if __name__ == "__main__":
    main(*sys.argv[1:])
