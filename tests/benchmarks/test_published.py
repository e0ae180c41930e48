"""Downloading the forks' files, from a local server that is laid out as their publishers are."""

import functools
import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from bench import forks
from quickroll import QuickrollError
from quickroll.benchmarks.libero import published
from quickroll.benchmarks.libero_plus.benchmark import ASSETS_REVISION, COMMIT
from quickroll.benchmarks.registry import open_benchmark

pytestmark = pytest.mark.usefixtures("fork_files")

FILES = forks.PLUS / forks.PACKAGE


def zipped(top, *patterns):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path in (path for pattern in patterns for path in FILES.glob(pattern)):
            archive.write(path, f"{top}/{path.relative_to(FILES)}")
    return content.getvalue()


@pytest.fixture
def publisher(tmp_path, monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path.removeprefix("/sylvestf/LIBERO-plus/"))
            name = server.asked[-1].removeprefix(f"raw/{COMMIT}/libero/libero/")
            if any(word in name for word in server.refused):
                return self.send_error(429)
            self.send_response(200)
            self.end_headers()
            if name == f"archive/{COMMIT}.zip":
                return self.wfile.write(zipped(f"LIBERO-plus-{COMMIT}/libero/libero", "bddl_files/*/*_language_*"))
            return self.wfile.write((FILES / name).read_bytes())

        def log_message(self, *_):
            pass

    @functools.cache
    def assets():
        return zipped("deep/inside", "assets/scenes/lights/*", "assets/scenes/*.stl", "assets/textures/*")

    def open_archive(self, path, *_, **__):
        assert path == f"datasets/Sylvest/LIBERO-plus@{ASSETS_REVISION}/assets.zip"
        return io.BytesIO(assets())

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.asked, server.refused = [], []
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setenv("QUICKROLL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(published, "GITHUB", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setattr("huggingface_hub.HfFileSystem.open", open_archive)
    yield server
    server.shutdown()


def fetch(**flags):
    benchmark = open_benchmark({"type": "libero_plus", **flags})
    tasks = benchmark.tasks()
    benchmark._fetch(tasks)
    return tasks


def test_only_what_the_tasks_need_is_fetched_and_only_once(publisher, tmp_path):
    for _ in range(2):
        assert len(fetch(perturbation="camera,robot,noise")) > 1000
    assert [path.rpartition("/")[2] for path in publisher.asked] == ["task_classification.json"]

    light = forks.plus_tasks().index(forks.STAND_IN_TASKS[1])
    fetch(task_ids=[light])
    textures = {path.name for path in tmp_path.glob("cache/libero-plus/assets/textures/*")}
    assert textures == {"light-gray-floor-tile.png", "light-gray-plaster.png", "martin_novak_wood_table.png"}


def test_many_files_come_in_one_archive(publisher):
    assert len({task.text for task in fetch(perturbation="language")}) > 300
    assert publisher.asked[1:] == [f"archive/{COMMIT}.zip"]


def test_a_failed_download_names_the_file_and_goes_on_the_next_time(publisher):
    first = next(
        place
        for place, name in enumerate(forks.plus_tasks())
        if name.endswith("plate_language_1_view_0_0_100_0_0_initstate_0")
    )
    publisher.refused = ["_language_2."]
    with pytest.raises(QuickrollError, match=r"Cannot download \S+_language_2\.bddl .*429.*--env\.files"):
        fetch(task_ids=[first, first + 1])
    publisher.refused, publisher.asked = [], []
    fetch(task_ids=[first, first + 1])
    assert len(publisher.asked) == 1
