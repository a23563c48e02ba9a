"""The real darktable and digiKam, each with a home of its own."""

import os
import sqlite3
import subprocess
import time
from contextlib import closing

from tests.programs import program

DARKTABLE_SCRIPT = """
local dt = require "darktable"
local function attach(image, name) dt.tags.attach(dt.tags.create(name), image) end
local function detach(image, name) dt.tags.detach(dt.tags.find(name), image) end
local function find(name)
  for _, image in ipairs(dt.database) do if image.filename == name then return image end end
end
local worked, message = pcall(function() %s end)
local out = io.open("found.txt", "w")
if not worked then out:write("failed: ", message, "\\n") end
for _, image in ipairs(dt.database) do
  local tags = {}
  for _, tag in ipairs(dt.tags.get_tags(image)) do
    if not tag.name:find("^darktable|") then table.insert(tags, tag.name) end
  end
  table.sort(tags)
  local values = {image.rating, image.creator, image.rights, image.description, image.title, tostring(image.red)}
  local row = {image.filename, image.duplicate_index, table.concat(tags, ";"), table.concat(values, ";")}
  out:write(table.concat(row, "\\t"), "\\n")
end
out:close()
os.exit(0)
"""


class Darktable:
    def __init__(self, home, *settings):
        self.home = home
        self.options = ["--configdir", home / "config", "--cachedir", home / "cache", "--disable-opencl"]
        self.options += [part for setting in settings for part in ("--conf", setting)]
        home.mkdir()

    def run(self, lua=""):
        """Afterwards: the tags, and the other fields, of each photograph and version in its database."""
        (self.home / "run.lua").write_text(DARKTABLE_SCRIPT % lua)
        command = [program("xvfb-run"), "-a", program("darktable"), *self.options, "--luacmd", "dofile('run.lua')"]
        environment = os.environ | {"HOME": str(self.home)}
        subprocess.run(command, cwd=self.home, env=environment, capture_output=True, timeout=120)
        for lock in self.home.glob("config/*.lock"):
            lock.unlink()
        found = self.home / "found.txt"
        rows = [line.split("\t") for line in found.read_text().splitlines()]
        found.unlink()
        assert all(len(row) == 4 for row in rows), rows
        return {(name, int(version)): (set(filter(None, tags.split(";"))), rest) for name, version, tags, rest in rows}

    def import_files(self, *files, then=""):
        return self.run("".join(f"dt.database.import('{file}') " for file in files) + then)

    def write_sidecars(self, first=""):
        """Select all photographs, and press "write sidecar files"."""
        select = "local all = {} for _, image in ipairs(dt.database) do table.insert(all, image) end"
        press = "dt.gui.action('lib/copy_history/write sidecar files', 0, '', '', 1.0)"
        wait = "dt.control.sleep(1000)"
        return self.run(f"{first} {wait} {select} dt.gui.selection(all) {wait} {press} {wait}")

    def export(self, photo, output):
        command = [program("darktable-cli"), photo, output, "--core", *self.options]
        subprocess.run(command, env=os.environ | {"HOME": str(self.home)}, capture_output=True, check=True)


DIGIKAM_SETTINGS = """
[Album Settings]
Album Path={folder}
Database File Path={database}
[Database Settings]
Database Type=QSQLITE
Database Name={database}
Database Name Face={database}
Database Name Similarity={database}
Database Name Thumbnails={database}
[General Settings]
Version=7.9.0
Scan At Start=true
Show Splash=false
[Metadata Settings]
Use XMP Sidecar For Reading=true
Rescan File If Modified=true
Save Tags=true
Metadata Writing Mode=1
"""
DIGIKAM_FIELDS = {
    "tags": "select imageid, coalesce(parent.name || '|', '') || tag.name from ImageTags "
    "join Tags tag on tagid = tag.id left join Tags parent on tag.pid = parent.id "
    "where parent.name is not '_Digikam_Internal_Tags_'",
    "comments": "select imageid, comment from ImageComments",
    "copyright": "select imageid, property || '=' || value from ImageCopyright",
    "information": "select imageid, rating || ' ' || orientation from ImageInformation",
    "taken": "select imageid, creationDate from ImageInformation",
}


class Digikam:
    def __init__(self, home, folder):
        self.home = home
        self.database = home / "database" / "digikam4.db"
        self.database.parent.mkdir(parents=True)
        self.database.touch()
        (home / ".config").mkdir()
        settings = DIGIKAM_SETTINGS.format(folder=folder, database=f"{self.database.parent}/")
        (home / ".config" / "digikamrc").write_text(settings)
        self._run_until("select 1 from Settings where keyword = 'DBVersion'")
        self._query(
            "insert into AlbumRoots(label, status, type, identifier, specificPath) values ('p', 0, 1, ?, '/')",
            f"volumeid:?path={folder}",
        )

    def _query(self, sql, *values):
        with closing(sqlite3.connect(self.database, timeout=30)) as connection, connection:
            return connection.execute(sql, values).fetchall()

    def _has_rows(self, sql):
        try:
            return bool(self._query(sql))
        except sqlite3.OperationalError:  # the table is not there yet
            return False

    def _run_until(self, sql):
        environment = os.environ | {"HOME": str(self.home), "QTWEBENGINE_DISABLE_SANDBOX": "1"}
        command = [program("xvfb-run"), "-a", program("dbus-run-session"), program("digikam")]
        quiet = subprocess.DEVNULL
        child = subprocess.Popen(command, env=environment, stdout=quiet, stderr=quiet, start_new_session=True)
        deadline = time.monotonic() + 120
        try:
            while not self._has_rows(sql):
                assert time.monotonic() < deadline and child.poll() is None
                time.sleep(0.5)
            time.sleep(1)
        finally:
            os.killpg(child.pid, 15)
            child.wait()
            time.sleep(1)

    def scan(self):
        """Start it, let it read the folder, and give each photograph's fields in its database."""
        self._query("delete from Settings where keyword = 'Scanned'")
        self._run_until("select 1 from Settings where keyword = 'Scanned'")
        names = dict(self._query("select id, name from Images"))
        found = {name: {field: set() for field in DIGIKAM_FIELDS} for name in names.values()}
        for field, sql in DIGIKAM_FIELDS.items():
            for image, value in self._query(sql):
                found[names[image]][field].add(value)
        return found
