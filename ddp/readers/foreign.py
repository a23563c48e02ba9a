"""Folders that belong to another program or to the system. Their pictures are copies, previews or deleted ones."""

import fnmatch
import re
from collections.abc import Collection

NAMES = (
    # The libraries and previews of photo programs
    *("*.photoslibrary", "*.photolibrary", "*.aplibrary", "*.migratedphotolibrary", "*.migratedaplibrary"),
    *("iPhoto Library", "Photo Booth Library", "iPod Photo Cache", "*.imovielibrary", "*.fcpbundle"),
    *("*.lrdata", "*.lrlibrary", "*.lrcat-data", "*.cocatalog", "CaptureOne"),
    # Recycle bins
    *("$RECYCLE.BIN", "RECYCLER", "#recycle", "@Recycle", "@Recycle.bin", "Network Trash Folder", "lost+found"),
    # Snapshots and backups
    *("#snapshot", "~snapshot", "@Recently-Snapshot", "@sharesnap", "@GMT-*", "Backups.backupdb", "*.backupdb"),
    # What systems and other programs keep for themselves
    *("@eaDir", "@__thumb", "@Transcode", "@tmp", "__MACOSX", "System Volume Information", "Temporary Items"),
    *("*.app", "*.noindex", "AppData", "node_modules", "site-packages"),
)
# What such a folder holds: the marks of Android, of caches, of Immich's own storage, and of a Mac's ~/Library.
MARKS = frozenset([".nomedia", "CACHEDIR.TAG", ".immich", "Application Support"])

_NAME = re.compile("|".join(map(fnmatch.translate, NAMES)), re.IGNORECASE)


def is_foreign(name: str, content: Collection[str] = ()) -> bool:
    """By a folder's name, and by the names in it."""
    return bool(_NAME.match(name)) or not MARKS.isdisjoint(content)
