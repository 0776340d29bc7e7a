import json

import pytest

from detector.core.errors import InputError
from detector.core.images import read_image
from detector.datasets.check import check_dataset
from detector.datasets.reading import DatasetOptions, read_dataset
from tests.datasets.writers import CORNERS, ROW, files_of, jpeg, objects_in, write_tree


def check(tmp_path, files):
    return check_dataset(write_tree(tmp_path / "set", files), DatasetOptions(), tmp_path / "out", (40, 50))


def test_the_report_of_a_usable_dataset(tmp_path, capsys):
    splits = {
        "train": {"a": [("Car", CORNERS), ("DontCare", CORNERS)], "b": []},
        "val": {"c": [("Van", [0, 0, 6, 9])]},
    }
    files = files_of("kitti", splits) | {"train/images/b.jpg": jpeg(shade=99)}
    result = check(tmp_path, files)

    printed = [line.split() for line in capsys.readouterr().out.splitlines()]
    for row in [
        "images 2 1",
        "background 1 0",
        "ignore regions 1 0",
        "Van 0 1",
        "0 to 4 px 1 50%",
        "8 to 32 px 1 50%",
    ]:
        assert row.split() in printed
    copy, unseen = result.warnings
    assert "train and val" in copy and "a.jpg" in copy and "c.jpg" in copy
    assert unseen == "Classes with no box to train on: Van"
    assert [entry["iscrowd"] for entry in json.loads(result.annotations.read_text())["annotations"]] == [
        0,
        1,
        0,
    ]
    assert objects_in(read_dataset(result.annotations)) == objects_in(result.dataset)
    assert read_image(result.previews).std() > 0
    assert sum(path.is_file() for path in (tmp_path / "set").rglob("*")) == len(files)


def test_every_problem_is_listed_before_the_refusal(tmp_path, capsys):
    files = {
        "a.jpg": None,
        "a.txt": ROW + "0 9 9 9 9\n" * 120,
        "cut.jpg": jpeg()[:-20],
        "cut.txt": ROW,
        "empty.jpg": "",
        "empty.txt": "",
    }
    with pytest.raises(InputError, match="stop training: 122"):
        check(tmp_path, files)
    assert "22 more, in problems.txt" in capsys.readouterr().out
    problems = (tmp_path / "out/problems.txt").read_text()
    assert all(text in problems for text in ["line 121", "cut.jpg: it is truncated", "empty.jpg: the file is empty"])
    assert len(json.loads((tmp_path / "out/annotations.json").read_text())["images"]) == 1


def test_a_dataset_with_no_readable_image(tmp_path):
    with pytest.raises(InputError, match=r"a\.jpg"):
        check(tmp_path, {"a.jpg": b"x", "a.txt": ROW})
