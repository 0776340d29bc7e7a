"""Pre-labels in CVAT's library, Datumaro, and in Label Studio's."""

import json
from pathlib import Path
from urllib.parse import unquote

import cv2
import numpy as np
import pytest
from PIL import Image

import detector
from detector.core.images import read_image

CONFIDENCE = 0.4


@pytest.fixture(scope="module")
def pre_labels(shared_data, tmp_path_factory):
    """The folder, and each image's entry in detections.json by its name without a suffix."""
    photos, out = tmp_path_factory.mktemp("photos"), tmp_path_factory.mktemp("out")
    pixels = [read_image(path) for path in sorted((shared_data / "coco-calibration").iterdir())[:4]]
    turned = Image.Exif()
    turned[0x0112] = 6
    for name, image in zip(["x.jpg", "a/x.jpg", "b/x.png", "é #1.jpg"], pixels, strict=True):
        (photos / name).parent.mkdir(exist_ok=True)
        Image.fromarray(image).save(photos / name)
    Image.fromarray(np.rot90(pixels[1])).save(photos / "turned.jpg", exif=turned)
    Image.new("RGB", (64, 48), "grey").save(photos / "blank.png")
    video = cv2.VideoWriter(str(photos / "clip.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 25, (320, 240))
    for image in pixels[:2]:
        video.write(cv2.resize(image, (320, 240))[..., ::-1])
    video.release()

    model, labels = shared_data / "weights" / "yolov5n.pt", ["coco", "yolo", "label_studio"]
    detector.predict(model=model, source=photos, out=out, labels=labels, confidence=CONFIDENCE)
    entries = {
        str(Path(entry["image"]).with_suffix("")) + (f"_{entry['frame']:06}" if "frame" in entry else ""): entry
        for entry in json.loads((out / "detections.json").read_text())
    }
    assert len(entries) == 8 and entries["turned"]["detections"] and not entries["blank"]["detections"]
    return out, entries


def assert_same_boxes(boxes, entry):
    assert len(boxes) == len(entry["detections"])
    for each in entry["detections"]:
        assert any(name == each["name"] and np.allclose(box, each["box"], atol=0.03) for name, *box in boxes)


@pytest.mark.parametrize(("name", "images"), [("coco", "images/train"), ("yolo", "images")])
def test_datumaro_imports_the_right_boxes(program, pre_labels, tmp_path, name, images):
    out, entries = pre_labels
    program("datumaro", "datumaro==1.13.12")(out / name, name, tmp_path / "items.json")
    items = json.loads((tmp_path / "items.json").read_text())
    by_name = {str(Path(item["image"]).relative_to(out / name / images).with_suffix("")): item for item in items}
    assert by_name.keys() == entries.keys()
    for key, entry in entries.items():
        assert by_name[key]["size"] == [entry["height"], entry["width"]]
        assert_same_boxes(by_name[key]["boxes"], entry)


@pytest.fixture
def label_studio(program):
    return program("label_studio", "label-studio-sdk==2.1.6")


def test_label_studio_validates_the_tasks_and_finds_the_right_boxes(label_studio, pre_labels, tmp_path):
    out, entries = pre_labels
    label_studio(out / "label_studio", tmp_path / "export")
    coco = json.loads((tmp_path / "export" / "result.json").read_text())
    names = {category["id"]: category["name"] for category in coco["categories"]}
    assert len(coco["images"]) == len(entries)
    for image in coco["images"]:
        path = Path(unquote(image["file_name"].partition("?d=")[2]))
        own = [
            (names[each["category_id"]], *each["bbox"])
            for each in coco["annotations"]
            if each["image_id"] == image["id"]
        ]
        assert (out / "label_studio" / path).is_file()
        entry = entries[str(path.relative_to("images").with_suffix(""))]
        assert_same_boxes([(name, x, y, x + width, y + height) for name, x, y, width, height in own], entry)


def test_label_studio_refuses_a_class_that_its_interface_lacks(label_studio, pre_labels, tmp_path):
    folder = pre_labels[0] / "label_studio"
    (tmp_path / "label_config.xml").write_text((folder / "label_config.xml").read_text())
    (tmp_path / "tasks.json").write_text((folder / "tasks.json").read_text().replace('labels": ["', 'labels": ["no '))
    with pytest.raises(AssertionError, match="valid labels"):
        label_studio(tmp_path, tmp_path / "export")
