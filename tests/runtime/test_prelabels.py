"""`predict labels=`, with a model whose boxes follow an image's brightness."""

import csv
import json
import shutil
from pathlib import Path
from unittest.mock import patch
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
from PIL import Image

import detector
from detector.core.card import ModelCard
from detector.core.csv_text import csv_text
from detector.core.errors import InputError
from detector.core.images import read_deep, read_image
from detector.core.outputs import Outputs
from detector.datasets.reading import DatasetOptions, read_dataset
from detector.runtime.prelabels.priority import priorities, uncertainty
from tests.datasets.writers import ROW, write_tree
from tests.runtime.tiny_files import brightness_onnx, write_video

FORMATS = ["coco", "yolo", "kitti", "label_studio"]
CARD = ModelCard(("cow", "ant"), (64, 64), "letterbox", "yolo", target="yolov5")
ROWS = [[32, 32, 20, 10, 1, 1, 0], [24, 40, 8, 12, 0.9, 0, 1]]


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return brightness_onnx(Path("model.onnx"), ROWS, CARD)


def photo(name, level=200, size=(48, 64), **saving):
    path = Path("photos", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    blocks = np.random.default_rng(list(name.encode())).integers(level - 8, level + 8, (4, 4, 3), np.uint8)
    Image.fromarray(cv2.resize(blocks, size[::-1])).save(path, **saving)
    return path


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    return {"exif": exif}


def predict(labels=FORMATS, **keys):
    return detector.predict(**{"model": "model.onnx", "source": "photos", "out": "out", "labels": labels} | keys)


def named(dataset):
    return sorted(dataset.class_names[id_] for sample in dataset.samples for id_ in sample.class_ids)


@pytest.mark.parametrize("data", ["out", "out/coco.json", *(f"out/{name}" for name in FORMATS)])
def test_each_format_is_a_dataset_of_the_clean_images(data):
    originals = [
        *(photo(name, 150 + 20 * n) for n, name in enumerate(["x.png", "a/x.png", "b/x.png", "images/a/x.png"])),
        photo("é #1 100%.jpg"),
        photo("dark.png", level=10),
        photo("turned.png", **turned()),
        photo("scan.tiff", **turned()),
        photo("old.ppm"),
    ]
    predict()
    dataset, model = detector.check(data=data).dataset, detector.load("model.onnx")
    pictures = {read_image(sample.path).tobytes(): sample for sample in dataset.samples}
    assert len(dataset.samples) == len(originals)
    for original in originals:
        sample, found = pictures[read_image(original).tobytes()], model.predict(original)
        assert sample.path.is_relative_to(Path("out").resolve())
        assert len(found) == (0 if original.stem == "dark" else 2)
        np.testing.assert_allclose(sample.boxes, found.boxes, atol=0.01)
        assert [dataset.class_names[id_] for id_ in sample.class_ids] == found.names


def test_a_turned_photo_is_stored_upright():
    original = photo("a.jpg", **turned())
    predict(["yolo"])
    with Image.open("out/yolo/images/a.jpg") as copy:
        assert copy.size == (48, 64) and not copy.getexif()
        assert abs(np.asarray(copy).astype(int) - read_image(original)).mean() < 1.5


def test_deep_images_keep_their_values():
    Path("photos").mkdir()
    counts = np.random.default_rng(0).integers(7000, 8000, (48, 64, 1), np.uint16)
    cv2.imwrite("photos/a.tiff", counts)
    predict(["yolo", "label_studio"])
    for copy in ("out/yolo/images/a.tiff", "out/label_studio/images/a.png"):
        np.testing.assert_array_equal(read_deep(Path(copy)), counts)


def test_editing_a_copy_changes_no_other_file():
    original = photo("a.jpg")
    content = original.read_bytes()
    predict()
    Path("out/yolo/images/a.jpg").write_bytes(b"edited")
    assert original.read_bytes() == Path("out/coco/images/train/a.jpg").read_bytes() == content


@pytest.mark.parametrize("label_format", FORMATS)
def test_a_videos_frames_become_images(label_format):
    photo("a.jpg")
    write_video(Path("photos/clip.avi"), 3)
    predict([label_format])
    names = [sample.path.name for sample in read_dataset(Path("out")).samples]
    assert names == ["a.jpg", "clip_000000.jpg", "clip_000001.jpg", "clip_000002.jpg"]


def test_the_corrected_format_is_the_one_read():
    photo("a.jpg"), photo("b.jpg")
    predict()
    Path("out/yolo/labels/a.txt").write_text("")
    assert (dataset := read_dataset(Path("out"))).format == "yolo" and len(named(dataset)) == 2
    assert len(named(read_dataset(Path("out"), DatasetOptions(format="kitti")))) == 4
    Path("out/kitti/images/b.jpg").unlink()
    with pytest.raises(detector.InputError, match=r"yolo and .*kitti have each been changed"):
        read_dataset(Path("out"))


def test_pre_labels_join_no_dataset_that_they_are_written_into():
    photo("a.jpg"), photo("mine/b.jpg")
    Path("photos/mine/b.txt").write_text("0 0.5 0.5 0.5 0.5")
    predict(source="photos/a.jpg", out="photos/mine", draw=False)
    assert [sample.path.name for sample in read_dataset(Path("photos/mine")).samples] == ["b.jpg"]


def coco_dataset(categories):
    photo("a.jpg")
    shutil.copytree("photos", "mine")
    content = {
        "images": [{"id": 1, "file_name": "a.jpg"}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": min(categories), "bbox": [4, 4, 20, 20]}],
        "categories": [{"id": id_, "name": name} for id_, name in categories.items()],
    }
    Path("mine/labels.json").write_text(json.dumps(content))
    return content["categories"]


def test_coco_ids_follow_the_dataset(capsys):
    categories = coco_dataset({0: "ant", 1: "bee", 3: "Cow"})
    predict(["coco"], data="mine")
    written = json.loads(Path("out/coco.json").read_text())
    assert written["categories"] == categories and written["images"][0]["file_name"] == "a.jpg"
    assert [each["category_id"] for each in written["annotations"]] == [3, 0]
    assert "you will have to add: bee" in capsys.readouterr().out


@pytest.mark.parametrize("names", ["[bee, ant, DontCare, cow]", "{1: ant, 4: cow}"])
def test_yolo_labels_copied_back_keep_their_class(names):
    photo("a.jpg")
    shutil.copytree("photos", "mine/images")
    Path("mine/labels").mkdir()
    Path("mine/labels/a.txt").write_text("1 0.5 0.5 0.5 0.5")
    Path("mine/data.yaml").write_text(f"train: images\nnames: {names}")
    predict(["yolo"], data="mine")
    shutil.copy("out/yolo/labels/a.txt", "mine/labels")
    assert named(read_dataset(Path("mine"))) == named(read_dataset(Path("out"))) == ["ant", "cow"]


def test_a_class_that_the_dataset_lacks_is_left_out(capsys):
    coco_dataset({7: "ant"})
    assert predict(data="mine").detections == 2
    assert "left out of the labels: cow" in capsys.readouterr().out
    assert all(named(read_dataset(Path("out", name))) == ["ant"] for name in FORMATS)


def test_a_dataset_must_have_an_effect():
    coco_dataset({1: "yak"})
    with pytest.raises(detector.InputError, match="data= has no effect without labels="):
        predict([], data="mine")
    with pytest.raises(detector.InputError, match=r"None of the model's classes.*class_names="):
        predict(data="mine")
    assert predict(data="mine", class_names=["yak", "ant"]).images == 1


def test_an_earlier_runs_labels_are_not_renumbered():
    photo("a.jpg"), photo("b.jpg")
    predict(["yolo"])
    with pytest.raises(detector.InputError, match="in other classes"):
        predict(["yolo"], source="photos/a.jpg", class_names=["ant", "cow"])
    assert predict(["yolo"], class_names=["ant", "cow"]).images == 2


def test_a_drawing_may_not_pass_for_a_clean_image():
    photo("yolo/images/a.jpg")
    with pytest.raises(detector.InputError, match="draw=false"):
        predict(["yolo"])


def test_the_least_certain_images_come_first():
    for name, level in {"sure": 245, "torn": 130, "faint": 45, "empty": 8}.items():
        photo(f"{name}.png", level, size=(64, 64))
    predict()
    rows = list(csv.DictReader(Path("out/to_label.csv").read_text().splitlines()))
    assert [row["image"] for row in rows] == ["torn.png", "faint.png", "sure.png", "empty.png"]
    assert [row["boxes"] for row in rows] == ["2", "0", "2", "0"]
    tasks = json.loads(Path("out/label_studio/tasks.json").read_text())
    assert [Path(task["data"]["image"]).name for task in tasks] == [row["image"] for row in rows]


def test_near_misses_change_no_result():
    photo("a.png", 130), photo("b.png", 45)
    for keys in ({}, {"max_detections": 1, "confidence": {"cow": 0.9}}, {"classes": ["ant"]}, {"tta": True}):
        predict([], out="plain", draw=False, **keys), predict(["coco"], draw=False, **keys)
        assert Path("out/detections.json").read_text() == Path("plain/detections.json").read_text()


def test_a_run_of_alike_frames_does_not_fill_the_top():
    frame, other = np.random.default_rng(0).integers(-30, 30, (2, 64))
    assert uncertainty(np.array([0.5, 0.5, 1.0])) == pytest.approx(2, abs=1e-3)
    assert priorities([3, 6, 4, 2.5], [frame, frame, frame, other]) == [1, 6, 2, 2.5]


def test_the_formats_say_who_labelled_them_and_keep_names_as_text():
    photo("a.jpg")
    names = ['<b> & "c"', "no"]
    predict(class_names=names)
    for file in ("coco.json", "coco/annotations/instances_train.json", "yolo/data.yaml", "label_studio/tasks.json"):
        assert "Model-labelled by model.onnx" in Path("out", file).read_text()
    assert [each.get("value") for each in ElementTree.parse("out/label_studio/label_config.xml").iter("Label")] == names
    assert list(read_dataset(Path("out/yolo")).class_names) == names
    assert csv_text(["a", "b"], [["=1+1", -2]]) == "a,b\n'=1+1,-2\n"


def test_a_gap_in_the_ids_does_not_come_back_as_a_class():
    photo("a.png")
    write_tree(Path("set"), {"a.jpg": None, "a.txt": ROW, "data.yaml": "train: .\nnames: {0: cow, 2: ant}"})
    predict(["yolo"], data="set")
    dataset = read_dataset(Path("out/yolo"))
    assert dataset.class_names == ("cow", "ant") and named(dataset) == ["ant", "cow"]


def test_an_earlier_runs_images_do_not_spoil_the_coco_folder():
    for names in ("ab", "cd"):
        shutil.rmtree("photos", ignore_errors=True)
        for name in names:
            photo(f"{name}.png")
        predict(["coco"])
    assert [each.path.stem for each in read_dataset(Path("out/coco")).samples] == ["c", "d"]


def test_a_run_that_dies_leaves_datasets_with_no_false_background():
    def write_until_the_sixth(outputs, path, content):
        if path.match("yolo/labels/5.txt"):
            raise SystemExit
        return write_text(outputs, path, content)

    for number in range(7):
        photo(f"{number}.png")
    write_text = Outputs.write_text
    with patch.object(Outputs, "write_text", write_until_the_sixth), pytest.raises(SystemExit):
        predict()
    for name, count in zip(FORMATS, [4, 5, 5, 4], strict=True):
        assert [len(each.boxes) for each in read_dataset(Path("out", name)).samples] == [2] * count


def test_a_zip_of_every_format_is_not_several_datasets():
    original = photo("a.png")
    predict(["yolo", "kitti"])
    archive = shutil.make_archive("all", "zip", ".", "out")
    with pytest.raises(InputError, match=r"data_format=yolo\|kitti"):
        detector.check(data=archive)
    for name in ("yolo", "kitti"):
        (sample,) = detector.check(data=archive, data_format=name).dataset.samples
        assert sample.path.read_bytes() == original.read_bytes()
