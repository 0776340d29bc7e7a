import os
import sys
import threading
import time
from pathlib import Path

import pytest

from detector.training import crowding

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells which cores a process has")


def test_two_runs_never_step_at_once_and_neither_waits_for_the_other_to_end(tmp_path, monkeypatch):
    monkeypatch.setattr(crowding, "TURN", 0.01)
    events, both_ready = [], threading.Barrier(2)

    def run(name):
        turns = crowding.Turns(tmp_path)
        both_ready.wait()
        for _ in range(30):
            turns.wait()
            events.append(name)
            time.sleep(0.005)
            events.append(name)
        turns.give_way()

    runs = [threading.Thread(target=run, args=[name]) for name in "ab"]
    for each in runs:
        each.start()
    for each in runs:
        each.join()
    assert len(events) == 120 and events[::2] == events[1::2]
    assert "ab" in "".join(events) and "ba" in "".join(events)


def test_a_suspended_run_does_not_stop_another(tmp_path, monkeypatch):
    monkeypatch.setattr(crowding, "LONGEST_WAIT", 0.01)
    suspended, other = crowding.Turns(tmp_path), crowding.Turns(tmp_path)
    suspended.wait()
    waiting = threading.Thread(target=other.wait, daemon=True)
    waiting.start()
    waiting.join(10)
    assert not waiting.is_alive()


def test_idle_threads_are_kept_only_while_the_cores_are_crowded(monkeypatch):
    counts = []

    def looks(*_):
        for crowded in [False, True, *[False] * crowding.QUIET_LOOKS]:
            yield crowded
            counts.append(threading.active_count())

    monkeypatch.setattr(crowding, "_crowded_at_each_look", looks)
    monkeypatch.setattr(crowding, "core_count", lambda: 2)
    before = threading.active_count()
    crowding._watch(Path(os.devnull), 2, threading.Event())
    assert counts == [before, *[before + 1] * crowding.QUIET_LOOKS, before]
