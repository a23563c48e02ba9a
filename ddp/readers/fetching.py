"""Downloading one large file, which goes on where it broke off."""

import logging
import time
from pathlib import Path

import requests
from tqdm import tqdm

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


def fetch(url: str, part: Path) -> None:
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
