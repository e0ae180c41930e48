import pytest

from quickroll.results.store.database import Command
from quickroll.results.usage import total_usage


def command(began, startup, running, idle=0, **more):
    totals = {"cpu": running / 2, "physics": running - idle, "idle": idle} | more
    usage = {"episodes": 1, "startup": startup, "wall": startup + running, "cores": 1, "totals": totals}
    return Command(began + startup, None, usage)


def test_shards_side_by_side_count_once_and_a_resumption_adds():
    usage = total_usage([command(100, 4, 10), command(100, 6, 10), command(500, 3, 20)])
    assert (usage.startup, usage.running, usage.cpu_use) == (4 + 3, 12 + 20, 0.5)
    assert usage.seconds["physics"] == 40


def test_only_a_long_run_of_idle_workers_counts_as_waiting_for_the_policy():
    runs = [command(0, 1, 100, idle=90), command(0, 1, 100, idle=10), command(0, 1, 10, idle=9)]
    assert [total_usage([run]).waited_for_policy for run in runs] == [True, False, False]


DRAWING = {"physics": 7, "rendering": 93, "frames_drawn": 5000, "frames_read": 100, "plain_episodes": 10}


def test_a_plain_run_says_what_the_shortcuts_would_save_and_counts_are_no_time():
    usage = total_usage([command(0, 1, 100, **DRAWING)])
    assert (usage.frames_drawn, sum(usage.seconds.values())) == (5000, 100)
    assert usage.shortcut_advice.startswith("Drawing took 93% of the time, and the policy read 2% of the frames. If")
    slow_to_build = command(0, 1, 100, physics=60, reset=40, building=44, plain_episodes=10)
    assert total_usage([slow_to_build]).shortcut_advice.startswith(
        "Building a new environment for each episode took 40%"
    )


@pytest.mark.parametrize(
    ("running", "change"), [(100, {"plain_episodes": 0}), (100, {"frames_read": 5000}), (100, {"idle": 900}), (1, {})]
)
def test_nothing_is_said_of_shortcuts_that_would_save_little(running, change):
    assert total_usage([command(0, 1, running, **DRAWING | change)]).shortcut_advice == ""
