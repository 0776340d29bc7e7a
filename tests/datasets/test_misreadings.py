"""Labels that could be read wrongly are read right, or the run stops and names the key that settles it."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from detector.api.data import DataKeys, saved_keys
from detector.core.checking import checked
from detector.core.errors import InputError
from detector.datasets.parsing.box_formats import BOX_FORMATS
from detector.datasets.reading import FORMATS
from tests.datasets.writers import (
    CORNERS,
    HEIGHT,
    ROW,
    WIDTH,
    coco_json,
    files_of,
    kitti_text,
    notes_of,
    objects_in,
    voc_xml,
    write_tree,
)

CAT = [("cat", CORNERS)]
LOW_RIGHT = [60, 50, 90, 70]


def boxes_in(dataset, split="train"):
    return [box for objects in objects_in(dataset)[split].values() for _, box in objects]


def of_boxes(format_name, boxes):
    return files_of(format_name, {"train": {f"{i:02}": [("cat", box)] for i, box in enumerate(boxes)}})


def coco_of(annotations):
    """An image for each annotation, whose keys replace those of a plain one."""
    files = of_boxes("coco", [CORNERS] * len(annotations))
    for plain, changes in zip(files["annotations/instances_train.json"]["annotations"], annotations, strict=True):
        plain |= changes
    return files


def with_numbers(format_name, numbers, count=4):
    """Images whose one box is written as these four numbers, in pixels."""
    if format_name == "coco":
        return coco_of([{"bbox": numbers}] * count)
    fractions = " ".join(str(value / side) for value, side in zip(numbers, [WIDTH, HEIGHT] * 2, strict=True))
    suffix, content = {
        "voc": ("xml", voc_xml([("cat", numbers)])),
        "kitti": ("txt", kitti_text([("cat", numbers)])),
        "yolo": ("txt", f"0 {fractions}"),
    }[format_name]
    return {name: each for i in range(count) for name, each in [(f"{i}.jpg", None), (f"{i}.{suffix}", content)]}


@pytest.mark.parametrize("format_name", FORMATS)
@pytest.mark.parametrize("reversed_box", [[50, 60, 10, 20], [50, 20, 10, 60], [10, 60, 50, 20]])
def test_reversed_corners_are_put_in_order(read, format_name, reversed_box):
    assert boxes_in(read(of_boxes(format_name, [CORNERS, reversed_box]))) == [CORNERS] * 2


@pytest.mark.parametrize(
    ("format_name", "box_format", "numbers"),
    [
        ("coco", "xyxy", LOW_RIGHT),
        ("coco", "cxcywh", [75, 60, 30, 20]),
        ("yolo", "xyxy", LOW_RIGHT),
        ("voc", "xywh", [60, 50, 30, 20]),
        ("kitti", "xywh", [60, 50, 30, 20]),
    ],
)
def test_boxes_in_another_format(read, format_name, box_format, numbers):
    files = with_numbers(format_name, numbers)
    with pytest.raises(InputError, match=f"4 of 4 boxes.*box_format={box_format}"):
        read(files)
    assert boxes_in(read(files, box_format=box_format)) == [LOW_RIGHT] * 4


@settings(deadline=None, derandomize=True, database=None)
@given(st.sampled_from(list(BOX_FORMATS.values())), st.tuples(*[st.integers(-99, 99)] * 4))
def test_each_box_format_undoes_itself(box_format, corners):
    assert box_format.to_corners(*box_format.from_corners(*corners)) == corners


def test_corners_are_noticed_though_most_of_them_fit(read):
    with pytest.raises(InputError, match=r"6 of 20 boxes.*box_format=xyxy"):
        read(coco_of([{"bbox": [5, 5, 30, 30]}] * 14 + [{"bbox": [60 + i, 50, 90, 70]} for i in range(6)]))


def test_stated_areas_give_away_corners_that_all_fit(read):
    with pytest.raises(InputError, match=r"stated areas.*box_format=xyxy"):
        read(coco_of([{"bbox": [10, 10, 30, 30], "area": 400}] * 3))


def test_one_misread_split_is_not_outvoted(read):
    splits = {"train": {"a": CAT * 200}, "val": {"b": [("cat", [60, 50, 150, 120])] * 20}}
    with pytest.raises(InputError, match=r"20 of 20 boxes.*instances_val\.json"):
        read(files_of("coco", splits))


@pytest.mark.parametrize("format_name", FORMATS)
def test_a_repair_that_most_boxes_need_stops_the_run(read, format_name):
    files = of_boxes(format_name, [[-40, 20, 50, 60]] * 3 + [CORNERS])
    with pytest.raises(InputError, match=r"3 of 4 boxes.*doubtful_labels=accept"):
        read(files)
    dataset = read(files, doubtful_labels="accept")
    assert boxes_in(dataset) == [[0, 20, 50, 60]] * 3 + [CORNERS]
    assert "Accepted: 3 of 4" in notes_of(dataset)


def test_boxes_counted_from_one_are_no_misreading(read):
    assert boxes_in(read(of_boxes("voc", [[1, 1, WIDTH + 1, HEIGHT + 1]] * 4))) == [[1, 1, WIDTH, HEIGHT]] * 4


@pytest.mark.parametrize("format_name", FORMATS)
def test_labels_whose_images_are_mostly_gone_stop_the_run(read, format_name):
    files = of_boxes(format_name, [CORNERS] * 4)
    files = {name: content for name, content in files.items() if content or "00" in name}
    with pytest.raises(InputError, match=r"3 of 4.*doubtful_labels=accept"):
        read(files)


def test_annotations_that_mostly_match_no_image_stop_the_run(read):
    with pytest.raises(InputError, match=r"3 of 4.*image_id"):
        read(coco_of([{}] + [{"image_id": 99}] * 3))


def test_images_that_are_mostly_listed_twice_stop_the_run(read):
    content = coco_json({f"{prefix}{i}.jpg": CAT for prefix in ("", "./") for i in range(3)})
    with pytest.raises(InputError, match="listed twice"):
        read({"labels.json": content} | {f"{i}.jpg": None for i in range(3)})


MASK = {"iscrowd": 1, "segmentation": {"size": [HEIGHT, WIDTH], "counts": [820, 40, 7140]}}


@pytest.mark.parametrize("boxes", [1, 17])
def test_brush_masks_marked_as_crowds(read, boxes):
    files = coco_of([MASK] * 3 + [{}] * boxes)
    with pytest.raises(InputError, match=r"annotation 1\b.*crowd_boxes=objects"):
        read(files)
    for choice, ignored in [("objects", 0), ("ignore", 3)]:
        assert sum(sample.ignored.sum() for sample in read(files, crowd_boxes=choice).splits["train"]) == ignored


def test_brush_masks_spread_over_classes(read):
    files = files_of("coco", {"train": {f"{name}{i}": [(name, CORNERS)] for name in "abc" for i in range(3)}})
    for annotation in files["annotations/instances_train.json"]["annotations"][::3]:
        annotation |= MASK
    with pytest.raises(InputError, match="3 of the 9 boxes are masks"):
        read(files)


def test_crowds_beside_single_objects_stay_crowds(read):
    files = files_of("coco", {"train": dict.fromkeys("abcd", CAT * 3)})
    for annotation in files["annotations/instances_train.json"]["annotations"][::3]:
        annotation |= MASK
    assert [sample.ignored.tolist() for sample in read(files).splits["train"]] == [[True, False, False]] * 4


def test_objects_that_are_mostly_marked_difficult(read):
    files = {"a.jpg": None, "a.xml": voc_xml(CAT * 3, extra="<difficult>1</difficult>")}
    with pytest.raises(InputError, match="crowd_boxes=objects"):
        read(files)
    assert objects_in(read(files, crowd_boxes="objects")) == {"train": {"a": CAT * 3}}


def with_stated_size(boxes, height, width):
    images = {f"{i}.jpg": None for i in range(len(boxes))}
    return images | {f"{i}.xml": voc_xml([("cat", box)], height, width) for i, box in enumerate(boxes)}


@pytest.mark.parametrize(
    ("stated", "scaled"), [((160, 200), [5, 10, 25, 30]), ((160, 100), [10, 10, 50, 30])], ids=["larger", "reshaped"]
)
def test_a_stated_size_that_may_be_stale(read, stated, scaled):
    files = with_stated_size([CORNERS] * 3, *stated)
    with pytest.raises(InputError, match=r"0\.jpg is 100×80, but 0\.xml says.*stated_sizes=scale.*stated_sizes=ignore"):
        read(files)
    assert boxes_in(read(files, stated_sizes="ignore")) == [CORNERS] * 3
    assert boxes_in(read(files, stated_sizes="scale")) == [scaled] * 3


def test_boxes_beyond_the_image_show_that_all_were_resized(read):
    files = with_stated_size([CORNERS, [120, 100, 180, 140]], 160, 200)
    assert boxes_in(read(files)) == [[5, 10, 25, 30], LOW_RIGHT]


def test_boxes_beyond_the_stated_size_show_that_all_are_stale(read):
    boxes = [[5, 5, 20, 20], LOW_RIGHT]
    assert boxes_in(read(with_stated_size(boxes, 40, 50))) == boxes


def test_a_stray_class_id_builds_no_huge_model(read):
    files = {"a.jpg": None, "a.txt": ROW + "1" + ROW[1:] + "9999" + ROW[1:]}
    with pytest.raises(InputError, match=r"a\.txt, line 3: the class id 9999.*classes=\[0,1\]"):
        read(files)
    assert read(files, keep=("0", "1")).class_names == ("0", "1")


def test_a_class_id_beyond_nc_is_a_stray(read):
    with pytest.raises(InputError, match="the class id 2"):
        read({"a.jpg": None, "a.txt": ROW + "2" + ROW[1:], "data.yaml": "nc: 2"})


@pytest.mark.parametrize(
    ("keys", "cause"),
    [({"yolo_rows": "keypoints"}, "is for yolo labels, and these are voc"), ({"missing_labels": "no"}, "background")],
)
def test_a_key_that_would_do_nothing_is_refused(read, keys, cause):
    with pytest.raises(InputError, match=cause):
        read(of_boxes("voc", [CORNERS]), **keys)


def test_a_run_saved_before_these_keys_goes_on_with_its_labels(tmp_path):
    write_tree(tmp_path, {f"{i}.jpg": None for i in range(5)} | {"0.txt": ROW})
    keys = checked(saved_keys({"data": str(tmp_path), "classes": None}), DataKeys)
    assert len(keys.read().splits["train"]) == 5
