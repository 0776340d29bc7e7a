import pytest

from detector.core.errors import InputError
from tests.datasets.writers import CORNERS, cvat_box, cvat_image, images_in, notes_of, objects_in, voc_xml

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
