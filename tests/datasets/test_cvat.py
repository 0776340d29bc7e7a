import pytest

from detector.core.errors import InputError
from tests.datasets.writers import CORNERS, cvat_box, cvat_image, images_in, jpeg, notes_of, objects_in, voc_xml

BOX = cvat_box("cat", CORNERS)


def one_image(shapes, meta=""):
    return {
        "images/a.jpg": None,
        "annotations.xml": f"<annotations>{meta}{cvat_image('a.jpg', shapes)}</annotations>",
    }


@pytest.mark.parametrize(
    "shape",
    [
        '<box label="cat" xtl="10" ytl="30" xbr="50" ybr="50" rotation="90"/>',
        '<ellipse label="cat" cx="30" cy="40" rx="10" ry="20"/>',
        '<mask label="cat" rle="0, 800" left="20" top="20" width="20" height="40"/>',
        '<polygon label="cat" points="20,30;40,20;25,60"/>',
    ],
)
def test_a_shape_gives_the_box_around_it(read, shape):
    assert objects_in(read(one_image(shape))) == {"train": {"a": [("cat", [20, 20, 40, 60])]}}


def test_declared_classes_marks_and_shapes_without_area(read):
    labels = "<label><name>dog</name></label><label><name>night</name><type>tag</type></label>"
    difficult = BOX.replace("/>", '><attribute name="difficult">true</attribute></box>')
    dataset = read(
        one_image(BOX + difficult + '<tag label="night"/>', f"<meta><task><labels>{labels}</labels></task></meta>")
    )
    assert dataset.class_names == ("dog", "cat")
    assert objects_in(dataset)["train"]["a"] == [("cat", CORNERS), ("ignore cat", CORNERS)]
    assert "(tag)" in notes_of(dataset)


def test_a_projects_subsets_may_share_names(read):
    elements = cvat_image("a.jpg", BOX, "Train") + cvat_image("a.jpg", BOX, "Validation")
    files = {
        "images/Train/a.jpg": None,
        "images/Validation/a.jpg": None,
        "annotations.xml": f"<annotations>{elements}</annotations>",
    }
    assert images_in(read(files)) == {"train": ["images/Train/a.jpg"], "val": ["images/Validation/a.jpg"]}


def test_tracks_label_frames(read):
    shapes = BOX.replace('label="cat"', 'frame="0" outside="0"') + BOX.replace('label="cat"', 'frame="1" outside="1"')
    xml = f'<annotations><track label="cat">{shapes}</track></annotations>'
    dataset = read({"images/frame_000000.PNG": None, "images/frame_000001.PNG": None, "annotations.xml": xml})
    assert objects_in(dataset) == {"train": {"frame_000000": [("cat", CORNERS)], "frame_000001": []}}


def test_a_bad_shape_is_named(read):
    with pytest.raises(InputError, match=r"annotations\.xml, line 3: 'ybr' is missing"):
        read(one_image(BOX + BOX.replace("ybr", "y")))


def test_a_voc_file_is_no_index(read):
    with pytest.raises(InputError, match="point data= at the dataset's folder"):
        read({"a.jpg": None, "a.xml": voc_xml()}, "a.xml")


def track(corners, frames, task=""):
    boxes = (cvat_box("", corners).replace('label=""', f'frame="{frame}" outside="0"') for frame in frames)
    return f'<track label="cat" task_id="{task}">{"".join(boxes)}</track>'


def project(tasks, tracks):
    """Each task is its subset, height and width."""
    meta = "".join(
        f"<task><id>{id_}</id><subset>{subset}</subset>"
        f"<original_size><width>{width}</width><height>{height}</height></original_size></task>"
        for id_, (subset, height, width) in enumerate(tasks)
    )
    xml = f"<annotations><meta><project><tasks>{meta}</tasks></project></meta>{''.join(tracks)}</annotations>"
    return {"annotations.xml": xml}


def boxes_by_path(dataset):
    samples = (sample for samples in dataset.splits.values() for sample in samples)
    return {sample.path.relative_to(dataset.root).as_posix(): sample.boxes.tolist() for sample in samples}


@pytest.mark.parametrize("subsets", [("Train", "Validation"), ("cam1", "cam2")])
def test_each_subset_of_a_video_project_has_its_own_frames(read, subsets):
    expected = {
        f"images/{subset}/frame_000000.png": [box] for subset, box in zip(subsets, [CORNERS, [0, 0, 9, 9]], strict=True)
    }
    files = project([(subset, 80, 100) for subset in subsets], [track(CORNERS, [0], 0), track([0, 0, 9, 9], [0], 1)])
    assert boxes_by_path(read(files | dict.fromkeys(expected))) == expected


def test_each_task_has_its_own_size(read):
    files = project([("", 80, 100), ("", 160, 200)], [track(CORNERS, [0], 0), track(CORNERS, [1], 1)])
    dataset = read(files | {"images/frame_000000.png": None, "images/frame_000001.png": jpeg(160, 200)})
    assert (list(boxes_by_path(dataset).values()), dataset.notes) == ([[CORNERS]] * 2, [])


def test_two_tasks_cannot_share_a_frame(read):
    files = project([("", 80, 100)] * 2, [track(CORNERS, [0], 0), track(CORNERS, [0], 1)])
    with pytest.raises(InputError, match="two tasks of one subset"):
        read(files | {"images/frame_000000.png": None})


def test_a_skeletons_tracks_are_skipped(read):
    point = '<track label="nose"><points frame="0" outside="0" points="8,6"/></track>'
    skeleton = f'<track label="pose" task_id=""><skeleton frame="0" outside="0"/>{point}</track>'
    xml = f"<annotations>{track(CORNERS, [0])}{skeleton}</annotations>"
    dataset = read({"images/frame_000000.png": None, "annotations.xml": xml})
    assert (objects_in(dataset), dataset.class_names) == ({"train": {"frame_000000": [("cat", CORNERS)]}}, ("cat",))
    assert "missing" not in notes_of(dataset)
