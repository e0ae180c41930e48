"""Downloading LIBERO's files and its forks', from a local server that answers as their publishers do."""

import io
import random
import shutil
import zipfile
from pathlib import Path

import pytest
from huggingface_hub import HfFileSystem, constants

from bench import forks
from quickroll import QuickrollError
from quickroll.benchmarks.libero import files, publishers
from quickroll.benchmarks.libero.published import PublishedFiles
from quickroll.benchmarks.libero.publishers import PACKAGE, DataSet, Repository, ZippedAssets
from quickroll.benchmarks.registry import open_benchmark
from tests.support.processes import require
from tests.support.publishers import Publishers, commit

PLUS, PRO = forks.PLUS / PACKAGE, forks.PRO / PACKAGE
REVISION = "2" * 40
KINDS = ("repository", "data set", "archive")


@pytest.fixture
def server(tmp_path, monkeypatch):
    require(shutil.which("git"), "git is not installed")
    server = Publishers()
    for name, value in {"QUICKROLL_CACHE_DIR": tmp_path / "cache", "HOME": tmp_path, "no_proxy": "127.0.0.1"}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(publishers, "GITHUB", server.url)
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
    settings = {"ENDPOINT": server.url, "HUGGINGFACE_CO_URL_TEMPLATE": template, "HF_HUB_OFFLINE": False}
    for name, value in settings.items():
        monkeypatch.setattr(constants, name, value)
    HfFileSystem.clear_instance_cache()
    yield server
    HfFileSystem.clear_instance_cache()
    publishers._blob_ids.cache_clear()
    server.shutdown()
    server.server_close()


def zipped(contents):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, data in contents.items():
            archive.writestr(f"deep/inside/{name}", data)
    return content.getvalue()


def add_repository(server, name, contents):
    server.repositories[name] = folder = Path("repository.git").absolute()
    return commit(folder, {f"{PACKAGE}/{name}": data for name, data in contents.items()})


def publish(server, kind, contents):
    if kind == "repository":
        publisher = Repository("some/fork", add_repository(server, "some/fork", contents))
    else:
        server.data_sets["some/fork"] = contents if kind == "data set" else {"assets.zip": zipped(contents)}
        publisher = DataSet("some/fork", REVISION)
    publisher = ZippedAssets(publisher, "assets.zip") if kind == "archive" else publisher
    return PublishedFiles("Fork", None, publisher, publisher)


def noise(*sizes, folder="assets/scenes"):
    return {f"{folder}/file [{i}].bin": random.Random(i).randbytes(size) for i, size in enumerate(sizes)}


def held(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def only(contents, names):
    return {name: contents[name] for name in names}


def flipped(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize("kind", KINDS)
def test_only_the_wanted_files_are_downloaded_and_only_once(server, kind):
    contents = noise(0, 500, 400_000, 30_000, 400_000)
    published, wanted = publish(server, kind, contents), [list(contents)[i] for i in (3, 0, 1)]
    published.fetch(wanted)
    assert held(published.root.parent) == {f"fork/{name}": contents[name] for name in wanted}
    assert server.sent < 40_000
    server.reset()
    published.fetch(wanted)
    assert not server.asked


@pytest.mark.parametrize("damage", [flipped, lambda content: content[:20]], ids=["a bit", "cut short"])
@pytest.mark.parametrize(("kind", "size"), [*((kind, 50_000) for kind in KINDS), ("data set", 900)])
def test_a_damaged_download_is_not_kept_and_the_next_one_replaces_it(server, kind, size, damage):
    contents = noise(size, 100)
    published, (first, second) = publish(server, kind, contents), contents
    published.fetch([second])  # So that the list of files has come whole.
    server.damage = damage
    with pytest.raises(QuickrollError, match=r"Cannot download \S+ \[0\]\.bin of Fork .*--env\.files"):
        published.fetch([first])
    assert held(published.root) == only(contents, [second])
    server.reset()
    published.fetch([first])
    assert held(published.root) == contents


@pytest.mark.parametrize("kind", KINDS)
def test_a_refusal_or_a_file_that_the_publisher_lacks_is_named(server, kind):
    published = publish(server, kind, contents := noise(100))
    server.refuses = lambda path: True
    with pytest.raises(QuickrollError, match=r"Cannot download \S+ \[0\]\.bin of Fork .*403"):
        published.fetch(contents)
    server.reset()
    with pytest.raises(QuickrollError, match=r"Cannot download assets/absent\.xml of Fork"):
        published.fetch(["assets/absent.xml"])


def test_an_archive_is_read_in_its_own_order_whatever_the_order_of_the_names(server, monkeypatch):
    monkeypatch.setattr(publishers, "REQUEST_BYTES", 1_000_000)
    close, apart = noise(*[3000] * 500), noise(*[300_000, 2000] * 10, folder="assets/objects")
    wanted = [*close, *list(apart)[1::2]]
    random.Random(0).shuffle(wanted)
    published = publish(server, "archive", close | apart)
    published.fetch([wanted.pop(wanted.index(next(iter(close))))])  # This reads the index.
    server.reset()
    published.fetch(wanted)
    assert held(published.root) == close | only(apart, list(apart)[1::2])
    assert len(server.asked) == 2 + 10
    assert server.sent < 1.05 * (500 * 3000 + 10 * 2000)


@pytest.mark.parametrize("fault", ["refused", "damaged"])
def test_liberos_assets_count_only_when_all_have_come_whole(server, fault):
    contents = {f"{folder}/mesh.stl": folder.encode() * 100 for folder in files.ASSET_FOLDERS}
    server.data_sets["lerobot/libero-assets"] = contents
    if fault == "refused":
        server.refuses = lambda path: "/scenes/" in path
    else:
        server.damage = lambda content: flipped(content) if content.startswith(b"scenes") else content
    with pytest.raises(QuickrollError, match=r"Cannot download LIBERO's assets"):
        files.fetch_assets()
    assert not files.has_assets()
    assert not held(files.assets_folder())

    server.reset()
    files.fetch_assets()
    assert files.has_assets()
    assert held(files.assets_folder()) == contents
    if fault == "damaged":
        assert {path.split("/")[-2] for path in server.asked if "/resolve/" in path} == {"scenes"}


def test_assets_that_an_earlier_version_left_count_unless_it_was_interrupted(server):
    server.refuses = lambda path: True
    for name in files.ASSET_FOLDERS:
        (files.assets_folder() / name).mkdir(parents=True)
    files.fetch_assets()
    assert not server.asked
    files.assets_folder().with_suffix(".downloading").touch()
    with pytest.raises(QuickrollError, match="403"):
        files.fetch_assets()
    assert not files.has_assets()


def read(root, *patterns):
    paths = (path for pattern in patterns for path in root.glob(pattern) if path.is_file())
    return {str(path.relative_to(root)): path.read_bytes() for path in paths}


def fetch(**flags):
    benchmark = open_benchmark(flags)
    tasks = benchmark.tasks()
    benchmark.prepare_tasks(tasks)
    return tasks


def test_libero_plus_fetches_what_its_tasks_need_in_a_few_requests(fork_files, server, tmp_path, monkeypatch):
    tasks = read(PLUS, "benchmark/*.json", "bddl_files/libero_spatial/*", "envs/arenas/*.py", "envs/problems/*.py")
    pinned = add_repository(server, "sylvestf/LIBERO-plus", tasks)
    monkeypatch.setattr("quickroll.benchmarks.libero_plus.benchmark.COMMIT", pinned)
    assets = read(PLUS, "assets/scenes/lights/*", "assets/scenes/*.stl", "assets/textures/*")
    server.data_sets["Sylvest/LIBERO-plus"] = {"assets.zip": zipped(assets)}
    cache = tmp_path / "cache/libero-plus"

    assert len(fetch(type="libero_plus", perturbation="camera,robot,noise")) > 1000
    assert list(held(cache)) == ["benchmark/task_classification.json"]

    server.reset()
    assert len({task.text for task in fetch(type="libero_plus", perturbation="language")}) > 300
    assert len(server.asked) == 3

    fetch(type="libero_plus", task_ids=[forks.plus_tasks().index(forks.STAND_IN_TASKS[1])])
    textures = {"light-gray-floor-tile.png", "light-gray-plaster.png", "martin_novak_wood_table.png"}
    assert held(cache / "assets/textures").keys() == textures
    assert held(cache).items() <= (tasks | assets).items()


def test_libero_pro_fetches_a_tasks_files_and_its_changed_object(fork_files, server, tmp_path, monkeypatch):
    server.data_sets["zhouxueyang/LIBERO-Pro"] = tasks = read(PRO, "*_files/libero_object_object/*")
    assets = read(PRO, "assets/stable_hope_objects/*_alphabet_soup/**/*", "assets/*/red_basket/**/*")
    pinned = add_repository(server, "Zxy-MLlab/LIBERO-PRO", assets)
    monkeypatch.setattr("quickroll.benchmarks.libero_pro.benchmark.COMMIT", pinned)

    (task,) = fetch(type="libero_pro", task="libero_object_object", task_ids=[0])
    cache = held(tmp_path / "cache/libero-pro")
    assert cache.keys() & tasks.keys() == {f"bddl_files/{task.name}.bddl", f"init_files/{task.name}.pruned_init"}
    assert any(name.endswith(".png") for name in cache)
    assert cache.items() <= (tasks | assets).items()
