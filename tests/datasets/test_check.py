import json
import shlex
from unittest.mock import patch

import pytest

import detector
from detector.cli.syntax import parse_value, split_words
from detector.core.card import ModelCard
from detector.core.errors import InputError
from detector.core.images import read_image
from detector.core.outputs import Outputs
from detector.datasets.check import check_dataset
from detector.datasets.reading import DatasetOptions, read_dataset
from detector.datasets.validation import fingerprints
from tests.datasets.scenes import put, put_scenes, save_anew, scene
from tests.datasets.writers import CORNERS, ROW, files_of, jpeg, objects_in, write_tree
from tests.runtime.tiny_files import brightness_onnx


def check(tmp_path, files):
    return check_dataset([write_tree(tmp_path / "set", files)], DatasetOptions(), Outputs(tmp_path / "out"), (40, 50))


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


def test_a_users_files_are_never_replaced_and_our_own_are(tmp_path):
    root = put_scenes(tmp_path / "set", range(2))
    for _ in range(2):
        assert len(detector.check(data=root, out=root).dataset.samples) == 2
    (root / "annotations.json").write_text("mine")
    with patch("detector.datasets.check.run.survey_all") as survey, pytest.raises(InputError, match="another out="):
        detector.check(data=root, out=root)
    assert (root / "annotations.json").read_text() == "mine" and not survey.called


def test_copies_and_neighbouring_frames_are_reported_across_splits(tmp_path):
    root = put_scenes(put_scenes(tmp_path / "set", range(6), "train"), range(6, 9), "val")
    save_anew(put(root, "val/copy.jpg", scene(1)))
    put(root, "test/frame.jpg", scene(2, shift=1))
    assert detector.check(data=root, out=tmp_path / "out").warnings == [
        f"Duplicates shared by train and val: {root}/train/1.jpg and {root}/val/copy.png",
        f"Near-identical images in train and test: {root}/train/2.jpg and {root}/test/frame.jpg",
    ]


def test_thermal_images_show_their_content(tmp_path):
    for index in range(6):
        counts = scene(index)[..., 0].astype("uint16") // 2 + 7700
        put(tmp_path / "set", f"{'val' if index > 3 else 'train'}/{index}.tiff", counts, index % 3)
    put(tmp_path / "set", "val/frame.tiff", scene(0, shift=1)[..., 0].astype("uint16") // 2 + 7700)
    result = detector.check(data=tmp_path / "set", out=tmp_path / "out")
    assert len(result.warnings) == 1 and "frame.tiff" in result.warnings[0]
    assert read_image(result.previews)[100:140, 20:100].std() > 10


def test_images_at_the_pixel_limit_are_decoded_one_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(fingerprints, "MAX_PIXELS", 80 * 100)
    monkeypatch.setattr(fingerprints, "core_count", lambda: 16)
    with patch.object(fingerprints, "map_ahead", wraps=fingerprints.map_ahead) as mapping:
        detector.check(data=put_scenes(tmp_path / "set", range(3)), out=tmp_path / "out")
    assert mapping.call_args.args[2] == 1


def test_the_next_command_reads_the_dataset_as_check_did(tmp_path, capsys):
    data = write_tree(tmp_path / "set", files_of("voc", {"train": {"a": [("big cat", CORNERS), ("a,b", CORNERS)]}}))
    keys = {
        "data": str(data),
        "unreadable_images": "skip",
        "classes": ["c"],
        "rename_classes": {"big cat": "c", "a,b": "c"},
    }
    detector.check(**keys, out=tmp_path / "out")
    words = shlex.split(capsys.readouterr().out.partition("Next: detector train")[2])
    assert {key: parse_value(key, text) for key, text in split_words(words).items()} == keys


def test_evaluate_names_the_key_for_a_truncated_image(tmp_path):
    files = {"a.jpg": None, "a.txt": ROW, "b.jpg": jpeg()[:-25], "b.txt": ROW, "classes.txt": "cat"}
    card = ModelCard(("cat",), (64, 64), "letterbox", "yolo", target="yolov5")
    model = brightness_onnx(tmp_path / "model.onnx", [[32, 32, 20, 10, 1, 1]], card)
    keys = {"model": model, "data": write_tree(tmp_path / "set", files), "out": tmp_path / "out"}
    with pytest.raises(InputError, match=r"b\.jpg.*unreadable_images=skip"):
        detector.evaluate(**keys)
    assert detector.evaluate(**keys, unreadable_images="skip").images == 1
