import pytest

from detector.core.errors import InputError
from tests.datasets.writers import CORNERS, bndbox, images_in, notes_of, objects_in, voc_xml

CAT = [("cat", CORNERS)]


def devkit(year, stems, **lists):
    files = {f"VOCdevkit/VOC{year}/ImageSets/Main/{name}.txt": "\n".join(rows) for name, rows in lists.items()}
    for stem in stems:
        files |= {
            f"VOCdevkit/VOC{year}/JPEGImages/{stem}.jpg": None,
            f"VOCdevkit/VOC{year}/Annotations/{stem}.xml": voc_xml(),
        }
    return files


def stems_in(dataset):
    return {split: "".join(images) for split, images in objects_in(dataset).items()}


@pytest.mark.parametrize(
    ("lists", "expected"),
    [
        ({"train": "a", "val": "b", "trainval": "ab", "test": "c"}, {"train": "a", "val": "b", "test": "c"}),
        ({"trainval": "ab", "test": "c", "cat_train": ["d -1"]}, {"train": "ab", "val": "c"}),
        ({"trainval": "abc", "val": "b"}, {"train": "ac", "val": "b"}),
        ({"default": "abcd"}, {"train": "abcd"}),
    ],
)
def test_image_sets(read, lists, expected):
    others = {
        "VOCdevkit/VOC2007/ImageSets/Segmentation/val.txt": "a",
        "VOCdevkit/VOC2007/SegmentationClass/a.png": None,
    }
    dataset = read(devkit(2007, "abcd", **lists) | others)
    assert stems_in(dataset) == expected
    assert all("JPEGImages" in image for images in images_in(dataset).values() for image in images)


def test_each_year_has_its_own_lists(read):
    dataset = read(devkit(2007, "ab", train="a", val="b") | devkit(2012, "ab", train="b", val="a"))
    assert images_in(dataset)["val"] == [
        "VOCdevkit/VOC2007/JPEGImages/b.jpg",
        "VOCdevkit/VOC2012/JPEGImages/a.jpg",
    ]


def test_xml_beside_the_images(read):
    dataset = read(
        {
            "train/a.jpg": None,
            "train/a.xml": voc_xml(),
            "train/c.jpg": None,
            "valid/b.jpg": None,
            "valid/b.xml": voc_xml([]),
        }
    )
    assert objects_in(dataset) == {"train": {"a": CAT}, "val": {"b": []}}
    assert "without a label file, left out" in notes_of(dataset)


def test_the_written_file_name_serves_where_the_files_own_does_not(read):
    files = {"a.jpg": None, "b.jpg": None, "b.png": None, "c.jpg": None}
    labels = {
        "1.xml": voc_xml(filename="C:\\x\\a.jpg"),
        "b.xml": voc_xml(filename="b.png"),
        "c.xml": voc_xml(filename="a.jpg"),
    }
    assert images_in(read(files | labels)) == {"train": ["a.jpg", "b.png", "c.jpg"]}


def test_parts_are_no_objects_and_difficult_is_ignored(read):
    part = f"<part><name>head</name>{bndbox([1, 1, 5, 5])}</part>"
    dataset = read(
        {
            "a.jpg": None,
            "a.xml": voc_xml(extra=part),
            "b.jpg": None,
            "b.xml": voc_xml(extra="<Difficult>1</Difficult>"),
        }
    )
    assert objects_in(dataset) == {"train": {"a": CAT, "b": [("ignore cat", CORNERS)]}}


@pytest.mark.parametrize(
    ("xml", "cause"),
    [
        (voc_xml([("cat", [1, 2, "NaN", 4])]), "line 2: .*NaN"),
        (voc_xml([("", CORNERS)]), "line 2: the class name is missing"),
        (voc_xml().replace("ymax", "bottom"), "line 2: 'ymax' is missing"),
        (voc_xml().replace("bndbox", "outline"), "line 2: .*<bndbox>"),
        (voc_xml()[:-5], "not valid XML.*line 3"),
        ('<!DOCTYPE annotation [<!ENTITY a "cat">]>' + voc_xml(), "XML entities"),
    ],
)
def test_a_bad_file_is_named(read, xml, cause):
    with pytest.raises(InputError, match=rf"a\.xml.*{cause}"):
        read({"a.jpg": None, "a.xml": xml})


@pytest.mark.parametrize(
    "outline",
    [
        "<polygon><x1>10</x1><y1>20</y1><x2>50</x2><y2>30</y2><x3>20</x3><y3>60</y3></polygon>",
        "<polygon><username>x</username><pt><x>10</x><y>60</y></pt><pt><x>50</x><y>20</y></pt></polygon>",
        "<robndbox><cx>30</cx><cy>40</cy><w>40</w><h>40</h><angle>1.570796</angle></robndbox>",
    ],
)
def test_an_outline_in_place_of_a_box(read, outline):
    deleted = f"<object><name>dog</name><deleted>1</deleted>{outline}</object>"
    xml = f"<annotation><object><name>cat</name>{outline}</object>{deleted}</annotation>"
    assert objects_in(read({"a.jpg": None, "a.xml": xml})) == {"train": {"a": [("cat", CORNERS)]}}
