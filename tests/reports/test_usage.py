from quickroll.results.store.database import Command
from quickroll.results.usage import add_up


def command(began, startup, running, idle=0):
    totals = {"cpu": running / 2, "physics": running - idle, "idle": idle}
    usage = {"episodes": 1, "startup": startup, "wall": startup + running, "cores": 1, "totals": totals}
    return Command(began + startup, None, usage)


def test_shards_side_by_side_count_once_and_a_resumption_adds():
    usage = add_up([command(100, 4, 10), command(100, 6, 10), command(500, 3, 20)])
    assert (usage.startup, usage.running, usage.cpu_use) == (4 + 3, 12 + 20, 0.5)
    assert usage.seconds["physics"] == 40


def test_only_a_long_run_of_idle_workers_counts_as_waiting_for_the_policy():
    runs = [command(0, 1, 100, idle=90), command(0, 1, 100, idle=10), command(0, 1, 10, idle=9)]
    assert [add_up([run]).waited_for_policy for run in runs] == [True, False, False]
