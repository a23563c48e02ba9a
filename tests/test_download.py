"""Downloads, from a server on this machine."""

import hashlib
import io
import tarfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from ddp.base.errors import DDPError
from ddp.readers.download import download, unpack
from ddp.readers.named import Archive, NamedData
from tests.conftest import ROOT


def pack(path, members):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in members.items():
                archive.writestr(name, content)
    else:
        with tarfile.open(path, "w") as archive:
            for name, content in members.items():
                info = tarfile.TarInfo(name)
                info.size = len(content)
                archive.addfile(info, io.BytesIO(content))
    return f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}"


@pytest.fixture
def server(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{httpd.server_port}"
        httpd.shutdown()


@pytest.mark.parametrize("name", ["data.tar", "data.zip"])
def test_mirrors_are_tried_in_turn_and_the_download_is_kept(tmp_path, server, name):
    (tmp_path / "wrong").write_text("an error page")
    urls = [f"{server}/missing", f"{server}/wrong", f"{server}/{name}"]
    archive = Archive(name=name, checksum=pack(tmp_path / name, {"set/a.txt": b"content"}), urls=urls)
    download([archive], tmp_path / "kept")
    (tmp_path / name).unlink()
    (tmp_path / "kept" / name).unlink()
    download([archive], tmp_path / "kept")
    assert (tmp_path / "kept/set/a.txt").read_text() == "content"


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_a_download_that_breaks_off_goes_on(tmp_path, monkeypatch, honours_ranges):
    checksum = pack(tmp_path / "a.tar", {"a.txt": bytes(range(256)) * 1000})
    content = (tmp_path / "a.tar").read_bytes()
    answers = iter([100_000, 503, 100_000, *[503] * 5, len(content)])  # so many bytes, or that it is busy
    starts = []

    class Flaky(SimpleHTTPRequestHandler):
        def do_GET(self):
            start = int(self.headers["Range"].removeprefix("bytes=")[:-1]) * honours_ranges
            if (most := next(answers)) == 503:
                return self.send_error(503)
            starts.append(start)
            self.send_response(206 if honours_ranges else 200)
            self.send_header("Content-Length", len(content) - start)
            self.end_headers()
            self.wfile.write(content[start : start + most])

    monkeypatch.setattr("ddp.readers.download.FIRST_PAUSE", 0)
    with ThreadingHTTPServer(("127.0.0.1", 0), Flaky) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        archive = Archive(name="a.tar", checksum=checksum, urls=[f"http://127.0.0.1:{httpd.server_port}/a.tar"])
        with pytest.raises(DDPError, match="503"):
            download([archive], tmp_path / "kept")
        download([archive], tmp_path / "kept")
        httpd.shutdown()
    assert (tmp_path / "kept/a.txt").read_bytes() == bytes(range(256)) * 1000
    assert starts == pytest.approx([0, 100_000, 200_000] if honours_ranges else [0] * 3, rel=0.17)


def test_a_failure_says_what_was_tried_and_a_local_copy_mends_it(tmp_path, server):
    (tmp_path / "wrong").write_text("an error page")
    checksum = pack(tmp_path / "a.tar", {"a.txt": b"a"})
    archive = Archive(name="a.tar", checksum=checksum, urls=[f"{server}/missing", f"{server}/wrong"])
    with pytest.raises(DDPError, match=r"(?s)missing: 404.*wrong: wrong checksum.*local copy"):
        download([archive], tmp_path / "kept")
    (tmp_path / "a.tar").rename(tmp_path / "kept" / "a.tar")
    download([archive], tmp_path / "kept")
    assert (tmp_path / "kept" / "a.txt").exists()


@pytest.mark.parametrize("name", ["bad.tar", "bad.zip"])
def test_a_member_outside_its_folder(tmp_path, name):
    pack(tmp_path / name, {"fine.txt": b"", "../outside.txt": b""})
    with pytest.raises(DDPError, match=r"'\.\./outside\.txt' points outside"):
        unpack(tmp_path / name, tmp_path / "into")
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize(("name", "archives"), [("voc2007", 2), ("coco2014", 3)])
def test_the_download_lists_have_mirrors(name, archives):
    source = NamedData.read(ROOT / "data" / f"{name}.yaml")
    assert [len(archive.urls) for archive in source.archives] == [2] * archives
    assert all(url.endswith(archive.name) for archive in source.archives for url in archive.urls)
