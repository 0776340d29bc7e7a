import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from detector.core.errors import InputError
from detector.datasets.reading import read_dataset
from tests.datasets.test_properties import boxes
from tests.datasets.writers import CORNERS, objects_in, write_tree

CATEGORIES = {1: "pedestrian", 4: "car", 8: "awning-tricycle", 10: "motor"}


def test_the_published_folders(read):
    rows = "10,20,40,40,1,4,0,0\n10,20,40,40,0,0,0,0\n10,20,40,40,1,11,0,0\n10,20,40,40,0,9,0,0,\n"
    files = {"VisDrone2019-DET-test-challenge/images/d.jpg": None}
    for part, stem in {"train": "a", "val": "b", "test-dev": "c"}.items():
        files[f"VisDrone2019-DET-{part}/images/{stem}.jpg"] = None
        files[f"VisDrone2019-DET-{part}/annotations/{stem}.txt"] = rows
    found = [(name, CORNERS) for name in ("car", "ignore all", "ignore all", "ignore bus")]
    dataset = read(files, crowd_boxes="ignore")
    assert objects_in(dataset) == {"train": {"a": found}, "val": {"b": found}, "test": {"c": found}}
    assert len(dataset.class_names) == 10


@settings(deadline=None, derandomize=True, database=None, max_examples=25)
@given(
    objects=st.lists(st.tuples(st.sampled_from(list(CATEGORIES)), boxes), min_size=1, max_size=3),
    start=st.sampled_from(["", "\ufeff", "\n", "Flight 7,,\n,,\n", "left,top,w,h,score,category,cut,hidden\n"]),
    separator=st.sampled_from([",", ", ", ";", "\t", " ", ".0,"]),
    end=st.sampled_from(["\n", "\r\n", ",\n\n"]),
)
def test_random_rows_read_back_however_they_are_saved(tmp_path_factory, objects, start, separator, end):
    rows = [[x1, y1, x2 - x1, y2 - y1, 1, category, 0, 2] for category, (x1, y1, x2, y2) in objects]
    text = start + "".join(separator.join(map(str, row)) + end for row in rows)
    dataset = read_dataset(
        write_tree(tmp_path_factory.mktemp("set"), {"images/a.jpg": None, "annotations/a.txt": text})
    )
    assert objects_in(dataset) == {"train": {"a": [(CATEGORIES[category], box) for category, box in objects]}}


@pytest.mark.parametrize(("row", "cause"), [("1,2,3,4,1,12,0,0", "category 12"), ("1,2,3,4,1,4", "6 fields")])
def test_a_bad_row(read, row, cause):
    with pytest.raises(InputError, match=f"line 2: .*{cause}"):
        read({"images/a.jpg": None, "annotations/a.txt": f"10,20,40,40,1,4,0,0\n{row}"})
