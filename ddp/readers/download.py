"""Fetching and unpacking the archives of a data set. A download goes on where it broke off."""

import logging
import tarfile
import time
import zipfile
from pathlib import Path

import pooch
import requests
from filelock import FileLock
from tqdm import tqdm

from ddp.base.errors import DDPError
from ddp.readers.named import Archive

log = logging.getLogger(__name__)

ATTEMPTS = 5  # in a row that bring nothing
FIRST_PAUSE = 1.0  # seconds; each further one is twice as long
TIMEOUT = 60
BUSY = (408, 429, 500, 502, 503, 504)


def _size(file: Path) -> int:
    return file.stat().st_size if file.exists() else 0


def _continue(url: str, part: Path) -> None:
    headers = {"Range": f"bytes={_size(part)}-", "Accept-Encoding": "identity"}
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT) as response:
        if response.status_code == requests.codes.range_not_satisfiable:  # it is all there
            return
        response.raise_for_status()
        start = _size(part) if response.status_code == requests.codes.partial_content else 0
        total = start + int(response.headers.get("Content-Length", 0))
        bar = tqdm(desc=part.stem, total=total, initial=start, unit="B", unit_scale=True, disable=None)
        with bar, part.open("ab" if start else "wb") as file:
            for chunk in response.iter_content(2**14):
                bar.update(file.write(chunk))


def complete(url: str, part: Path) -> None:
    """Complete the file `part`. After a failure it stays, for the next call."""
    failures = 0
    reached = _size(part)
    while True:
        try:
            return _continue(url, part)
        except requests.RequestException as error:
            failures = 0 if _size(part) > reached else failures + 1
            reached = max(reached, _size(part))
            if failures == ATTEMPTS or (error.response is not None and error.response.status_code not in BUSY):
                raise
            log.info("The download broke off after %s bytes. Trying again.", f"{_size(part):,}")
            time.sleep(FIRST_PAUSE * 2 ** max(0, failures - 1))


def download(archives: list[Archive], folder: Path) -> None:
    """Unpack every archive into `folder`, once. An archive that already lies there is checked and used."""

    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        for archive in archives:
            unpacked = folder / f".unpacked-{archive.checksum.partition(':')[2]}"
            if not unpacked.exists():
                unpack(_fetch(archive, folder), folder)
                unpacked.touch()


def _fetch(archive: Archive, folder: Path) -> Path:
    part = folder / f"{archive.name}.part"

    def downloader(url: str, output: str, _: object) -> None:
        complete(url, part)
        part.replace(output)  # which pooch checks, and deletes if it is wrong

    failures = []
    for url in archive.urls:
        try:
            return Path(pooch.retrieve(url, archive.checksum, archive.name, folder, downloader=downloader))
        except OSError as error:
            failures.append(f"{url}: {error}")
        except ValueError as error:
            failures.append(f"{url}: wrong checksum. {error}")
    tried = "\n  ".join(failures)
    raise DDPError(
        f"Cannot download {archive.name}. Tried:\n  {tried}\nTo use a local copy, put the archive in {folder}, "
        "or name an unpacked one with `ddp configure --data FOLDER`."
    )


def unpack(archive: Path, folder: Path) -> None:
    log.info("Unpacking %s", archive.name)
    root = folder.resolve()

    def check(names: list[str]) -> None:
        for name in names:
            if not (root / name).resolve().is_relative_to(root):
                raise DDPError(f"{archive.name}: the member {name!r} points outside its folder.")

    try:
        if archive.suffix == ".zip":
            with zipfile.ZipFile(archive) as zipped:
                check(zipped.namelist())
                zipped.extractall(folder)
        else:
            with tarfile.open(archive) as tar:
                check(tar.getnames())
                tar.extractall(folder, filter="data")
    except (tarfile.TarError, zipfile.BadZipFile) as error:
        raise DDPError(f"Cannot unpack {archive.name}: {error}") from None
