"""How long the review page's server takes, on a large library made from a small one.

python -m benchmarks.review PHOTOGRAPHS SCRATCH --count 20000 [KEY=VALUE ...]
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

import ddp
from benchmarks.large import enlarge
from ddp.base.settings import parse_assignments

CLASSES = ("dog", "person", "bicycle")
ANSWERS = 10  # for each


class Client:
    def __init__(self, server: subprocess.Popen[str]) -> None:
        self.started = time.perf_counter()
        assert server.stdout
        self.address = server.stdout.readline().strip()
        self.seconds: dict[str, list[float]] = {}
        self._server = server

    @property
    def peak_memory(self) -> float:
        """The server's so far, in gigabytes. Linux keeps it."""
        status = Path(f"/proc/{self._server.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e9

    def wait_until_read(self, work: str) -> None:
        """The time counts from the server's start."""
        while not self("state")["reading"]["finished"]:
            time.sleep(0.5)
        self.seconds[work] = [time.perf_counter() - self.started]

    def __call__(self, path: str, **asked: Any) -> Any:
        request = Request(f"{self.address}api/{path}", json.dumps(asked).encode(), {"Content-Type": "application/json"})
        with build_opener(ProxyHandler({})).open(request) as response:
            return json.load(response)

    @contextmanager
    def timing(self, work: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds.setdefault(work, []).append(time.perf_counter() - start)


@contextmanager
def serve(model: Path, folder: Path, settings: Sequence[str] = ()) -> Iterator[Client]:
    command = [sys.executable, "-m", "ddp", "review", str(model), str(folder), "--no-browser", "--port=0"]
    with subprocess.Popen(
        [*command, *(f"--set={own}" for own in settings)], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            yield Client(server)
        finally:
            server.terminate()


def use(client: Client) -> None:
    """With the requests that the page makes. The answers follow the scores, with every fourth turned round."""
    client.wait_until_read("starting, and reading the indexed folder")
    for name in CLASSES:
        with client.timing("a search by words"):
            client("grid", view="search", text=name)
        with client.timing("making a class"):
            client("change/make", name=name, text=name)
            client("state")
        photos = client("grid", view="questions", identity=name)["photos"]
        for number in range(ANSWERS):
            with client.timing("an answer, with the count and the grid"):
                client(
                    "change/answer", identity=name, answers={photos[0]["key"]: photos[0]["tagged"] != (number % 4 == 3)}
                )
                client("state")
                photos = client("grid", view="questions", identity=name)["photos"]
        with client.timing("another page of the grid"):
            client("grid", view="tagged", identity=name, page=2)
        with client.timing("moving the threshold"):
            client("grid", view="threshold", identity=name, shift=1)
        with client.timing("a search by example"):
            client("grid", view="search", like=[photos[0]["key"]])
    with client.timing("a preview of the sidecars"):
        client("change/preview-sidecars")
        while not client("state")["sidecars"]["finished"]:
            time.sleep(0.25)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", type=Path)
    parser.add_argument("scratch", type=Path, help="where the large library is made, and kept for the next run")
    parser.add_argument("--count", type=int, default=20_000)
    parser.add_argument("settings", nargs="*")
    arguments = parser.parse_intermixed_args()
    settings = parse_assignments(arguments.settings)
    folder = arguments.scratch / str(arguments.count)
    enlarge(ddp.index(arguments.photographs, settings=settings), folder, arguments.count)
    ddp.index(folder, settings=settings)
    with tempfile.TemporaryDirectory() as home, serve(Path(home, "model"), folder, arguments.settings) as client:
        use(client)
        memory = client.peak_memory
    for work, seconds in client.seconds.items():
        print(f"{work}: median {statistics.median(seconds):.2f} s, at most {max(seconds):.2f} s")
    print(f"peak memory: {memory:.1f} GB")


if __name__ == "__main__":
    main()
