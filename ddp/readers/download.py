"""Fetching and unpacking the archives of a data set."""

import logging
import tarfile
import zipfile
from pathlib import Path

from pydantic import Field

from ddp.base.errors import DDPError
from ddp.base.settings import Settings

log = logging.getLogger(__name__)


class Archive(Settings):
    name: str = Field(pattern=r"^\w[\w.-]*$")
    checksum: str = Field(pattern=r"^(md5|sha256):[0-9a-f]+$")
    urls: list[str] = Field(min_length=1)


def download(archives: list[Archive], folder: Path) -> None:
    """Unpack every archive into `folder`, once. An archive that already lies there is checked and used."""
    from filelock import FileLock

    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        for archive in archives:
            unpacked = folder / f".unpacked-{archive.checksum.partition(':')[2]}"
            if not unpacked.exists():
                unpack(_fetch(archive, folder), folder)
                unpacked.touch()


def _fetch(archive: Archive, folder: Path) -> Path:
    import pooch

    from ddp.readers.fetching import fetch

    part = folder / f"{archive.name}.part"

    def downloader(url: str, output: str, _: object) -> None:
        fetch(url, part)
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
