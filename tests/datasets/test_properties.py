"""What holds for every format."""

import json
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from detector.core.errors import InputError
from detector.datasets.reading import FORMATS, read_dataset
from tests.datasets.writers import CORNERS, HEIGHT, WIDTH, files_of, objects_in, write_tree

# VisDrone's classes are fixed, so it has such tests of its own.
every_format = pytest.mark.parametrize("format_name", [name for name in FORMATS if name != "visdrone"])
quick = settings(deadline=None, derandomize=True, database=None)

EXAMPLE = {
    "train": {"a": [("café", CORNERS), ("dog", [0, 0, 100, 80])], "b": []},
    "val": {"a": [("dog", [5, 6, 7, 8])]},
}


def spans(limit):
    return st.lists(st.integers(0, limit // 2).map(lambda half: half * 2), min_size=2, max_size=2, unique=True).map(
        sorted
    )


boxes = st.builds(lambda xs, ys: [xs[0], ys[0], xs[1], ys[1]], spans(WIDTH), spans(HEIGHT))
objects = st.tuples(st.sampled_from(["cat", "no", "b007", "猫", "R&D", "café"]), boxes)
stems = st.sampled_from(["a", "0001", "b.rf.1c09", "c d", "x=[1,2]", "фото", "test"])
images = st.dictionaries(stems, st.lists(objects, max_size=3), min_size=1, max_size=3)
datasets = st.fixed_dictionaries({"train": images.filter(lambda some: any(some.values()))}, optional={"val": images})


def label_files(root):
    return sorted(path for path in root.rglob("*.*") if path.suffix != ".jpg")


@every_format
@settings(quick, max_examples=25)
@given(splits=datasets)
def test_a_random_dataset_reads_back(tmp_path_factory, format_name, splits):
    dataset = read_dataset(write_tree(tmp_path_factory.mktemp("set"), files_of(format_name, splits)))
    assert (dataset.format, objects_in(dataset), dataset.notes) == (format_name, splits, [])


@every_format
@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", "  \n\n"),
        lambda text: text.rstrip(),
        lambda text: re.sub(r"(?<=\d) (?=\d)", "\t", text),
        lambda text: re.sub(r"(?<![\d.])\d+(?![\d.])", r"\g<0>.0", text),
        lambda text: re.sub(r"\d+(\.\d+)?", lambda found: f"{float(found[0]):.8e}", text),
        lambda text: text.replace("é", "e\u0301"),
    ],
    ids=["bom", "crlf", "cr", "blank lines", "no last newline", "tabs", "1.0", "1e+00", "decomposed accents"],
)
def test_files_saved_another_way_read_the_same(tmp_path, format_name, resave):
    for path in label_files(write_tree(tmp_path, files_of(format_name, EXAMPLE))):
        path.write_bytes(resave(path.read_text("utf-8")).encode())
    assert objects_in(read_dataset(tmp_path)) == EXAMPLE


@every_format
def test_file_names_in_upper_case_read_the_same(tmp_path, format_name):
    files = {name.upper(): content for name, content in files_of(format_name, EXAMPLE).items()}
    expected = {split: {stem.upper(): found for stem, found in images.items()} for split, images in EXAMPLE.items()}
    assert objects_in(read_dataset(write_tree(tmp_path, files))) == expected


@every_format
@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_another_encoding_reads_the_same_or_is_named(tmp_path, format_name, encoding):
    for path in label_files(write_tree(tmp_path, files_of(format_name, EXAMPLE))):
        path.write_text(path.read_text("utf-8"), encoding)
    try:
        assert objects_in(read_dataset(tmp_path)) == EXAMPLE
    except InputError as error:
        assert re.search("Save the file as UTF-8|not valid XML", str(error))


def assert_sound_or_refused(root):
    try:
        dataset = read_dataset(root)
    except InputError as error:
        assert str(root) in str(error)
        return
    for sample in (sample for samples in dataset.splits.values() for sample in samples):
        assert (sample.boxes >= 0).all() and (sample.boxes <= [sample.width, sample.height] * 2).all()
        assert (sample.boxes[:, :2] < sample.boxes[:, 2:]).all()
        assert np.isin(sample.class_ids[~sample.ignored], range(len(dataset.class_names))).all()


junk = st.binary(max_size=3) | st.sampled_from(
    [b"nan", b"1e999", b"-", b"[]", b"{}", b"\n", b'"', b"<a/>", b": ", b"&x;"]
)
json_values = st.sampled_from(
    [None, True, -1, 1.5, 10**400, float("nan"), "", "x", "\0", "\ud800", [], [[]], {}, {"a": 1}]
)


@every_format
@settings(quick, max_examples=60)
@given(data=st.data())
def test_damaged_bytes_never_give_a_traceback(tmp_path_factory, format_name, data):
    root = write_tree(tmp_path_factory.mktemp("set"), files_of(format_name, EXAMPLE))
    files = label_files(root)
    path = files[data.draw(st.integers(0, len(files) - 1))]
    content = path.read_bytes()
    start = data.draw(st.integers(0, len(content)))
    end = start + data.draw(st.sampled_from([0, 1, 4, len(content)]))
    path.write_bytes(content[:start] + data.draw(junk) + content[end:])
    assert_sound_or_refused(root)


@pytest.mark.parametrize("format_name", ["coco", "labelme", "label_studio", "createml"])
@settings(quick, max_examples=100)
@given(data=st.data())
def test_json_values_of_any_type_never_give_a_traceback(tmp_path_factory, format_name, data):
    files = files_of(format_name, EXAMPLE)
    name = next(name for name in files if name.endswith(".json"))
    parent, key = files, name
    while isinstance(value := parent[key], dict | list) and value and data.draw(st.integers(0, 5)):
        parent, key = (
            value,
            data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value)))),
        )
    parent[key] = data.draw(json_values)
    files[name] = json.dumps(files[name])
    assert_sound_or_refused(write_tree(tmp_path_factory.mktemp("set"), files))
