"""How many replicas run and where, on described machines."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.standins import Toy
from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.records import Renderer
from quickroll.interfaces.runner import PolicySource
from quickroll.process.gpus import Gpu
from quickroll.run import capacity, local
from quickroll.run.capacity import RENDERER_GIGABYTES
from quickroll.run.plan import RunSpec
from quickroll.run.replicas import loading
from quickroll.run.replicas.allotment import (
    Allotment,
    allot_cards,
    cpu_replicas,
    first_card,
    loading_at_once,
    replica_cores,
)
from quickroll.settings.options import EvalSettings

HERE = Allotment()


class Source(PolicySource):
    experiment = load = None

    def __init__(self, device="cuda", gigabytes=15, replicas="automatic"):
        self.device, self.gigabytes, self.replicas = device, gigabytes, replicas
        self.weights_gigabytes = gigabytes / 2


def cards(*sizes):
    return [Gpu(f"GPU-{place}", "", size) for place, size in enumerate(sizes)]


@pytest.mark.parametrize(
    ("source", "asked", "gpus", "expected"),
    [
        pytest.param(Source(), 0, cards(80, 80, 80), Allotment((0, 1, 2), 3), id="one on each card"),
        pytest.param(Source(), 0, cards(80), HERE, id="one card needs no other process"),
        pytest.param(Source(), 1, cards(80, 80), HERE, id="the flag turns them off"),
        pytest.param(Source(), 3, cards(80, 80), Allotment((0, 1, 0), 3), id="more than there are cards"),
        pytest.param(Source(), 0, cards(2, 80, 80), Allotment((1, 2), 2), id="a display card is left out"),
        pytest.param(Source(), 0, cards(2, 80), Allotment((1,), 1), id="also if it is the default one"),
        pytest.param(Source("cuda:1"), 0, cards(80, 80), HERE, id="a named card"),
        pytest.param(Source("cuda:1"), 2, cards(80, 80), Allotment((1, 1), 2), id="two on a named card"),
        pytest.param(Source("cuda:5"), 2, cards(80, 80), HERE, id="loading refuses a card that is not here"),
        pytest.param(Source("cpu"), 2, cards(80, 80), HERE, id="a CPU's replicas are forked later"),
        pytest.param(Source(gigabytes=80), 0, cards(*[80] * 8), Allotment((0, 1, 2), 3), id="as many as the RAM holds"),
        pytest.param(Source(gigabytes=30), 0, cards(24, 24), Allotment((0, 1), 2), id="by its weights, not its peak"),
        pytest.param(Source(gigabytes=30), 0, cards(16, 3, 16), Allotment((0, 2), 2), id="the emptiest are tried"),
        pytest.param(Source(replicas="never"), 2, cards(80, 80), HERE, id="a policy in memory"),
        pytest.param(Source("", 0, "on request"), 0, cards(80, 80), HERE, id="a user's class, unasked"),
        pytest.param(Source("", 0, "on request"), 2, cards(80, 80), Allotment((0, 1), 2), id="a user's class"),
        pytest.param(Source("", 0, "on request"), 2, [], Allotment((), 2), id="a user's class on a CPU"),
    ],
)
def test_replicas_go_on_the_cards_that_can_hold_them(source, asked, gpus, expected):
    assert allot_cards(source, asked, [gpu.gigabytes for gpu in gpus], most=100, free_gigabytes=100) == expected


def test_the_renderer_starts_on_a_card_with_room_and_replicas_load_in_turns():
    assert [first_card(Source(device), [1, 1, 24]) for device in ("cuda", "cuda:1")] == [2, 1]
    assert [loading_at_once(Source(gigabytes=30), free) for free in (27, 100)] == [1, 3]


@given(st.lists(st.sampled_from([2, 24, 80]), max_size=8), st.integers(0, 20), st.integers(1, 30), st.integers(1, 999))
def test_cards_exist_and_are_loaded_evenly_and_no_replica_lacks_a_worker(sizes, asked, workers, free):
    allotment = allot_cards(Source(), asked, sizes, workers, free)
    loads = [allotment.cards.count(card) for card in allotment.cards]
    assert 1 <= allotment.replicas <= min(workers, asked or max(1, len(sizes)))
    assert set(allotment.cards) <= set(range(len(sizes)))
    assert max(loads, default=0) - min(loads, default=0) <= 1


@pytest.mark.parametrize(
    ("source", "options", "gpus", "episodes", "cores"),
    [
        *((Source(), {"replicas": replicas}, [], 500, 1) for replicas in (0, 1, 4)),
        (Source(), {}, [], 2, 8),
        (Source(), {"batch_size": 10, "replicas": 4}, [], 500, 4),
        (Source(), {}, cards(80, 80, 80, 80), 500, 4),
        (Source("cuda:1"), {}, cards(80, 80), 500, 16),
    ],
)
def test_a_replicas_share_of_16_cores(source, options, gpus, episodes, cores):
    assert replica_cores(source, EvalSettings(**options), gpus, 16, episodes) == cores


@pytest.mark.parametrize(
    ("asked", "threads", "workers", "free", "replicas"),
    [(0, 1, 16, 99, 16), (0, 4, 16, 99, 4), (0, 1, 3, 99, 3), (0, 1, 16, 10, 3), (0, 1, 16, 0, 1), (20, 1, 18, 0, 18)],
)
def test_forks_fit_the_cores_the_workers_and_the_memory(asked, threads, workers, free, replicas):
    assert cpu_replicas(asked, 16, threads, workers, Source(gigabytes=14), free) == replicas


@pytest.fixture
def staffed(monkeypatch):
    """Describes a machine with 8 cores, and gives its host and the card on which each worker would render."""

    def staff(gpus, source, cannot_render=(), **options):
        def renderer(device="auto", stored=None, card=0):
            if card in cannot_render:
                raise QuickrollError("No renderer works on the GPU.")
            return Renderer("egl (NVIDIA)", {"CARD": card}, card)

        monkeypatch.setattr(local, "visible_gpus", lambda: gpus)
        monkeypatch.setattr(capacity, "gpu_at", gpus.__getitem__)
        for module in (local, capacity):
            monkeypatch.setattr(module, "free_gigabytes", lambda: 500)
        monkeypatch.setattr(local, "choose_renderer", renderer)
        monkeypatch.setattr(loading.Replicas, "room_on_cards", lambda _: [gpu.gigabytes for gpu in gpus])
        machine = local.LocalBackend(cores=8)
        work = RunSpec(Toy(), renderer(card=source.card), source, Toy().tasks(), 100, EvalSettings(**options))
        machine._new_engine(work)
        return machine, [renderer.card for renderer in machine._renderers]

    return staff


def test_each_worker_renders_on_its_replicas_card_if_that_card_can(staffed):
    assert staffed(cards(80, 80, 80), Source())[1] == [0, 1, 2, 0, 1, 2, 0, 1]
    assert staffed(cards(80, 80, 80), Source(), cannot_render=[2])[1] == [0, 1, 0, 0, 1, 0, 0, 1]
    assert staffed(cards(80, 80), Source("cuda:1"))[1] == [1] * 8
    assert staffed(cards(18.5, 18.5), Source())[1] == [0, 1] * 2  # Beside the model, each has room for two renderers.


@pytest.mark.parametrize(
    ("gpus", "options", "renderers"),
    [(cards(80), {}, 8), (cards(80, 80), {}, 4), (cards(80, 80), {"replicas": 4}, 2)],
)
def test_a_replica_leaves_room_for_the_renderers_that_are_yet_to_open(gpus, options, renderers, staffed):
    machine, _ = staffed(gpus, Source(), **options)
    assert machine._renderer_gigabytes(Source()) == pytest.approx(renderers * RENDERER_GIGABYTES)
    machine.scenes.update(dict.fromkeys(range(8)))
    assert machine._renderer_gigabytes(Source()) == 0
