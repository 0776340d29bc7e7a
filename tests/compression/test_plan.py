import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detector import InputError
from detector.compression.costs import Cost
from detector.compression.plan import plan_for
from detector.compression.report import smaller_sizes
from detector.compression.settings import CompressSettings
from tests.support import untrained

SOURCE, LEAST = Cost(ms=14.0, mb=2.0), Cost(ms=2.9, mb=0.17)
NO_BUDGET = CompressSettings(Path("best.ckpt"), None, None, None, None, None, "auto", None, None)


def plan(epochs=20, **budget):
    return plan_for(replace(NO_BUDGET, **budget), SOURCE, LEAST, epochs)


@pytest.mark.parametrize(("key", "value"), [("speedup", 9), ("max_ms", 1), ("max_mb", 0.05)])
def test_a_budget_out_of_reach_names_the_nearest_which_is_within_it(key, value):
    with pytest.raises(InputError, match="cannot be met") as refusal:
        plan(**{key: value})
    nearest = float(re.search(rf"nearest that can is {key}=([\d.]*\d)", str(refusal.value))[1])
    assert plan(**{key: nearest}).is_met_by(np.divide(LEAST, SOURCE), with_room=True)
    with pytest.raises(InputError, match="cannot be met"):
        plan(**{key: nearest * (1.15 if key == "speedup" else 0.85)})


def test_a_budget_that_is_met_already_points_to_export():
    with pytest.raises(InputError, match=r"within that budget already.*detector export"):
        plan(max_mb=2.5, max_ms=20)


def test_twice_as_fast_is_also_two_and_a_half_times_smaller():
    twice = plan(speedup=2)
    assert twice.is_met_by(np.array([0.5, 0.39]))
    assert not twice.is_met_by(np.array([0.51, 0.1]))
    assert not twice.is_met_by(np.array([0.4, 0.41]))


def test_a_size_alone_asks_for_no_speed():
    ms, mb = plan(max_mb=1).saving(9, np.ones(2))
    assert (ms, mb) == (0, pytest.approx(1, rel=0.01))


@given(st.floats(0.2, 1.9), st.integers(1, 100))
def test_the_steps_share_the_epochs_and_the_last_has_most(max_mb, epochs):
    planned = plan(epochs, max_mb=max_mb)
    shares = [planned.epochs_of(step) for step in range(1, planned.steps + 1)]
    assert sum(shares) == epochs
    assert shares[-1] == max(shares)


def test_the_smaller_sizes_lie_on_either_side_of_the_latency():
    card = untrained("yolo", size=(256, 320))[1]
    assert smaller_sizes(card, 0.5) == [(192, 256), (192, 224)]
    assert smaller_sizes(replace(card, tile_scale=1.0), 0.5) == []
