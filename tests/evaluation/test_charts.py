import pytest

from detector.evaluation.report.charts import Chart, Line
from detector.evaluation.report.page import MOST_CLASSES_DRAWN


@pytest.mark.parametrize(("top", "ceiling"), [(1, 1), (9.81, 10), (4, 4), (4.1, 6), (0.33, 0.4), (1e-6, 1e-6)])
def test_the_ticks_are_round_numbers(top, ceiling):
    assert Chart("", "", [], top).ceiling == pytest.approx(ceiling)


def test_no_two_lines_are_drawn_alike():
    lines = [Line("", [], [], series) for series in [None, *range(MOST_CLASSES_DRAWN)]]
    assert len({(line.colour, line.dashes) for line in lines}) == len(lines)
