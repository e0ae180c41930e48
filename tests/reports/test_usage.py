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


def test_the_side_that_limited_a_run_is_named_with_what_held_its_episodes_back():
    def limit(idle, policy, held_by="", **totals):
        run = command(0, 1, 100, idle=idle, policy=policy, **totals)
        run.usage["pace"] = {"episodes": 8, "callers": 2, "held_by": held_by}
        return total_usage([run]).limit

    assert limit(5, 200).startswith("The simulators limited the speed: the workers were busy 95% of the time")
    assert limit(70, 190).startswith("The policy limited")
    assert limit(70, 100).startswith("Neither side limited")
    assert limit(70, 100, main_cpu=90).startswith("The cores limited")
    assert limit(70, 100, "the free memory held no more").endswith("under way, because the free memory held no more.")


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
