import json
import os
import stat
import time
import zipfile
from unittest.mock import patch

import pytest

from detector.core.errors import InputError
from detector.datasets.layout import archives
from detector.datasets.reading import read_dataset
from tests.datasets.test_properties import EXAMPLE, every_format
from tests.datasets.writers import CORNERS, ROW, files_of, jpeg, objects_in

PLAIN = {"a.jpg": None, "a.txt": ROW}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def zipped(tmp_path):
    def write(files, compression=zipfile.ZIP_DEFLATED):
        path = tmp_path / "downloads/pets.zip"
        path.parent.mkdir(exist_ok=True)
        with zipfile.ZipFile(path, "w", compression) as archive:
            for name, content in files.items():
                is_json = isinstance(content, dict | list)
                archive.writestr(name, json.dumps(content) if is_json else jpeg() if content is None else content)
        return path

    return write


@every_format
@pytest.mark.parametrize("top", ["", "pets test\\"])
def test_a_zip_of_any_format(zipped, format_name, top):
    files = {top + name: content for name, content in files_of(format_name, EXAMPLE).items()}
    path = zipped(files | {"__MACOSX/train/._a.jpg": b"\0", ".DS_Store": b"\0", "empty/": b""})
    assert objects_in(read_dataset(path)) == EXAMPLE
    assert list(path.parent.iterdir()) == [path]


def test_utf8_names_that_are_not_marked_so(zipped):
    path = zipped({"cafXX.jpg": None, "boxes.csv": "café.jpg,10,20,50,60,cat"}, zipfile.ZIP_STORED)
    path.write_bytes(path.read_bytes().replace(b"cafXX", "café".encode()))
    assert objects_in(read_dataset(path)) == {"train": {"café": [("cat", CORNERS)]}}


def test_it_is_unpacked_again_only_if_it_or_the_copy_has_changed(zipped, monkeypatch):
    path = zipped(PLAIN)
    folder = read_dataset(path).root
    with monkeypatch.context() as patch:
        patch.delattr(zipfile.ZipFile, "open")
        assert read_dataset(path.rename(path.with_stem("moved"))).root == folder
    (folder / "a.txt").unlink()
    assert len(read_dataset(zipped(PLAIN)).samples[0].boxes) == 1
    assert read_dataset(zipped(PLAIN | {"a.txt": "1" + ROW[1:]})).samples[0].class_ids.tolist() == [1]


def link(name):
    member = zipfile.ZipInfo(name)
    member.external_attr = stat.S_IFLNK << 16
    return member


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("../b.txt", "leads out"),
        ("x\\..\\..\\b.txt", "leads out"),
        ("C:/b.txt", "leads out"),
        (link("b.txt"), "is a link"),
        ("./a.txt", "is there twice"),
        ("x/" * 40 + "b.txt", "32 parts"),
    ],
)
def test_paths_are_refused_before_anything_is_written(zipped, cache, name, cause):
    with pytest.raises(InputError, match=cause):
        read_dataset(zipped(PLAIN | {name: "other"}))
    assert not cache.exists()


@pytest.mark.parametrize(("limit", "value"), [("MAX_FILES", 2), ("MAX_BYTES", 999_999), ("ALWAYS_ALLOWED_BYTES", 0)])
def test_sizes_are_refused_before_anything_is_written(zipped, cache, monkeypatch, limit, value):
    monkeypatch.setattr(archives, limit, value)
    with pytest.raises(InputError, match=r"over \w+ limit"):
        read_dataset(zipped(PLAIN | {"zeros.bin": bytes(1_000_000)}))
    assert not cache.exists()


@pytest.mark.parametrize("damage", [lambda data: data[:-30], lambda data: data.replace(b"0.3 ", b"0.4 ")])
def test_a_damaged_zip_is_named_and_leaves_no_copy(zipped, cache, damage):
    path = zipped(PLAIN, zipfile.ZIP_STORED)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=r"pets\.zip is damaged"):
        read_dataset(path)
    assert not list(cache.rglob("a.*"))


def test_a_copy_is_deleted_once_it_has_long_gone_unused(zipped):
    old, recent, used = (read_dataset(zipped(PLAIN | {"classes.txt": name})).root for name in "abc")
    for copy, days in [(old, 31), (recent, 29), (used, 31)]:
        os.utime(copy.parent, (time.time() - days * 86400,) * 2)
    with patch.object(archives, "_extract", side_effect=AssertionError):
        read_dataset(zipped(PLAIN | {"classes.txt": "c"}))
    assert [copy.exists() for copy in (old, recent, used)] == [False, True, True]
