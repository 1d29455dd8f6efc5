import threading

from gitops_agent.system.work_queue import WorkQueue
from tests.support.processes import eventually


def test_duplicates_merge_a_key_added_meanwhile_runs_again_and_a_wait_holds_no_worker():
    started, turns, release = [], {}, threading.Event()

    def work(key, turn):
        turns[key] = turn
        started.append(key)
        if key == "slow":
            release.wait()

    queue = WorkQueue(1, work)
    queue.add("slow")
    eventually(lambda: started)
    for key in ("slow", "other", "slow", "other"):
        queue.add(key)
    assert (queue.depth, started) == (2, ["slow"])
    turns["slow"].step_aside()
    eventually(lambda: "other" in started)
    release.set()
    eventually(lambda: not queue.depth)
    assert queue.close(30) and started == ["slow", "other", "slow"]
