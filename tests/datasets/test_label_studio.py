import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from detector.core.errors import InputError
from detector.datasets.reading import read_dataset
from tests.datasets.writers import (
    CORNERS,
    ROW,
    coco_json,
    images_in,
    jpeg,
    label_studio_json,
    label_studio_region,
    notes_of,
    objects_in,
    voc_xml,
    write_tree,
)

CAT, DOG = [("cat", CORNERS)], [("dog", CORNERS)]


def answer(name="cat", **more):
    return {"result": [label_studio_region(name, CORNERS)], **more}


def task(image, *annotations, **more):
    return {"data": {"image": image}, "annotations": list(annotations), **more}


def images(*stems):
    return {f"images/{stem}.jpg": None for stem in stems}


@pytest.mark.parametrize("at", ["", "project.json"])
@pytest.mark.parametrize(
    "address",
    [
        "/data/upload/3/0a1b2c3d-my_photo_1.jpg",
        "/data/local-files/?d=shoot/my%20photo%20%281%29.jpg",
        "/data/local-files/?d=Users%5Cme%5Cmy%20photo%20(1).jpg",
        "/storage-data/uploaded/?filepath=upload/3/12345678-my_photo_1.jpg",
        "https://files.example/shoot/my%20photo%20(1).jpg?signature=a/b",
        "s3://bucket/my photo (1).jpg",
        "/tasks/7/resolve/?fileuri=czM6Ly9iL215IHBob3RvICgxKS5qcGc=",
        "/tasks/7/presign/?fileuri=s3%3A//b/my%20photo%20%281%29.jpg",
    ],
)
def test_an_address_on_the_server_leads_to_the_image_on_disk(read, address, at):
    dataset = read(images("my photo (1)") | {"project.json": [task(address, answer())]}, at)
    assert (dataset.format, objects_in(dataset)) == ("label_studio", {"train": {"my photo (1)": CAT}})


def test_the_project_may_call_its_image_anything_and_folders_may_repeat_names(read):
    tasks = [
        {"data": {"note": "x", "photo": f"/data/local-files/?d=all/{name}/1.jpg"}, "annotations": [answer(name)]}
        for name in ("cat", "dog")
    ]
    dataset = read({"cat/1.jpg": None, "dog/1.jpg": jpeg(shade=9), "project.json": tasks})
    assert [sample.class_ids.tolist() for sample in dataset.samples] == [[0], [1]]


def test_only_finished_annotations_count_and_one_for_each_image(read):
    tasks = [
        task("latest.jpg", answer("dog", updated_at="2024-02-01"), answer(updated_at="2024-01-01")),
        task("truth.jpg", answer(ground_truth=True, updated_at="2024-01"), answer("dog", updated_at="2024-02")),
        task("empty.jpg", {"result": []}),
        task("skipped.jpg", {"result": [], "was_cancelled": True}),
        task("waiting.jpg", predictions=[answer()], drafts=[answer()]),
    ]
    dataset = read(images("latest", "truth", "empty", "skipped", "waiting", "unlisted") | {"project.json": tasks})
    assert objects_in(dataset) == {"train": {"latest": DOG, "truth": CAT, "empty": []}}
    assert "more than once" in notes_of(dataset) and "left out (3)" in notes_of(dataset)


def test_predictions_are_labels_only_until_there_are_annotations(read):
    predicted = [{"data": {"image": f"{stem}.jpg"}, "predictions": [answer()]} for stem in "ab"]
    dataset = read(images("a", "b") | {"predicted.json": predicted})
    assert objects_in(dataset) == {"train": {"a": CAT, "b": CAT}} and "predictions" in notes_of(dataset)
    assert objects_in(read({"project.json": [task("a.jpg", answer("dog"), predictions=[7])]})) == {"train": {"a": DOG}}


def test_json_min(read):
    def row(image, annotation_id, *names):
        regions = [label_studio_region(name, CORNERS)["value"] for name in names]
        return {"image": image, "annotation_id": annotation_id, "updated_at": f"2024-0{annotation_id}"} | (
            {"label": regions, "quality": "good"} if regions else {}
        )

    rows = [row("a.jpg", 2, "dog"), row("a.jpg", 1, "cat"), row("b.jpg", 3), row("c.jpg", None)]
    assert objects_in(read(images(*"abc") | {"project.json": rows})) == {"train": {"a": DOG, "b": []}}


def test_shapes(read):
    size = {"original_width": 100, "original_height": 80}
    box = {"x": 10, "y": 25, "width": 40, "height": 50}
    values = [
        {"points": [[10, 25], [50, 30], [20, 75]], "polygonlabels": ["polygon"]},
        {"x": 30, "y": 50, "radiusX": 20, "radiusY": 12.5, "rotation": 90, "ellipselabels": ["ellipse"]},
        box,
        box | {"labels": ["separate tag"]},
        box | {"choices": ["occluded"]},
        box | {"x": 0, "rectanglelabels": []},
        {"x": 5, "y": 5, "width": 0.3, "keypointlabels": ["nose"]},
        {"choices": ["sunny"]},
    ]
    results = [*(size | {"value": value} for value in values), {"type": "relation"}]
    assert objects_in(read(images("a") | {"p.json": [task("a.jpg", {"result": results})]}))["train"]["a"] == [
        ("polygon", CORNERS),
        ("ellipse", [20, 20, 40, 60]),
        ("separate tag", CORNERS),
        ("ignore all", [0, 20, 40, 60]),
    ]


@settings(deadline=None, derandomize=True, database=None, max_examples=20)
@given(degrees=st.floats(-360, 360), width=st.integers(2, 25), height=st.integers(2, 25))
def test_a_rectangle_turns_clockwise_about_its_first_corner(tmp_path_factory, degrees, width, height):
    region = label_studio_region("cat", [50, 40, 50 + width, 40 + height], rotation=degrees)
    root = write_tree(tmp_path_factory.mktemp("set"), images("a") | {"p.json": [task("a.jpg", {"result": [region]})]})
    points = 50 + 40j + np.array([0, width, height * 1j, width + height * 1j]) * np.exp(1j * math.radians(degrees))
    expected = [points.real.min(), points.imag.min(), points.real.max(), points.imag.max()]
    assert read_dataset(root).samples[0].boxes[0] == pytest.approx(expected, abs=1e-3)


def test_a_brush_mask_is_not_passed_over(read):
    brush = {"result": [{"value": {"format": "rle", "rle": [0, 1], "brushlabels": ["cat"]}}]}
    with pytest.raises(InputError, match="task 2: brush masks"):
        read(images("a", "b") | {"p.json": [task("a.jpg", answer()), task("b.jpg", brush)]})


@pytest.mark.parametrize(
    ("label", "image"),
    [
        ("0a1b2c3d-my_photo", "my photo"),
        ("4e5f6a7b__0a1b2c3d-photo", "photo"),
        ("4e5f6a7b__shoot%5Cmy%20photo", "my photo"),
        ("0a1b2c3d-photo", "4e5f6a7b__0a1b2c3d-photo"),
        ("photo", "0a1b2c3d-photo"),
    ],
)
@pytest.mark.parametrize("format_name", ["yolo", "voc", "coco"])
def test_hashed_names_in_its_other_exports(read, format_name, label, image):
    labels = {
        "yolo": {f"labels/{label}.txt": ROW, "classes.txt": "cat"},
        "voc": {f"Annotations/{label}.xml": voc_xml()},
        "coco": {"result.json": coco_json({f"../../media/upload/1/{label}.jpg": CAT})},
    }
    assert objects_in(read(images(image) | labels[format_name])) == {"train": {image: CAT}}


def test_a_missing_image_is_not_replaced_by_one_with_another_hash(read):
    labels = label_studio_json({"20240101-1.jpg": CAT, "a.jpg": CAT})
    assert images_in(read(images("20240102-1", "a") | {"p.json": labels})) == {"train": ["images/a.jpg"]}


@pytest.mark.parametrize(
    "labels",
    [
        {"p.json": label_studio_json({"0a1b2c3d-a.jpg": CAT, "4e5f6a7b-a.jpg": DOG})},
        {"labels/0a1b2c3d-a.txt": ROW, "labels/4e5f6a7b-a.txt": ROW * 2},
    ],
)
def test_two_uploads_of_one_name_are_not_joined(read, labels):
    with pytest.raises(InputError, match=r"0a1b2c3d-a.* and .*4e5f6a7b-a.* both"):
        read(images("a") | labels)
