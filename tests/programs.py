"""The programs that some tests need beside Python's packages."""

import json
import shutil
import subprocess

import pytest


def program(*names):
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        pytest.skip(f"{names[0]} is not installed; `make tools photo-managers` installs it on Debian")
    return path


def exiftool(*arguments):
    return subprocess.run([program("exiftool"), *map(str, arguments)], check=True, capture_output=True).stdout


def fields(path):
    """All that ExifTool finds in a file's XMP, and any warning."""
    return json.loads(exiftool("-json", "-G1", "-struct", "-XMP:all", "-warning", path))[0]


def tags(path):
    found = fields(path)
    names = ("XMP-digiKam:TagsList", "XMP-lr:HierarchicalSubject", "XMP-dc:Subject")
    return [sorted(map(str, found.get(name, []))) for name in names]
