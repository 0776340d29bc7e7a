"""Several datasets as one: their classes, what each labels, and their splits."""

import re
import shutil
from itertools import compress
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest

import detector
from detector.api.data import DataKeys, for_model, for_training
from detector.cli.syntax import parse_value
from detector.core.card import ModelCard
from detector.core.errors import InputError
from detector.datasets.splits import choose_split
from tests.datasets.scenes import put, put_scenes, save_anew, scene
from tests.datasets.writers import CORNERS, ROW, files_of, notes_of, voc_xml, write_tree
from tests.runtime.tiny_files import brightness_onnx
from tests.support import TINY_RUN


def export(root, format_name, *names, splits=("train", "val"), images=1):
    """Every image has a box of each name. All exports have the same file names."""
    objects = {str(number): [(name, CORNERS) for name in names] for number in range(images)}
    return write_tree(root, files_of(format_name, dict.fromkeys(splits, objects)))


def read(*paths, **keys):
    return DataKeys(paths, **keys).read()


def labelled(dataset):
    return {each.part.name: list(compress(dataset.class_names, each.labelled)) for each in dataset.samples}


def boxes(dataset):
    return {each.part.name: [dataset.class_names[i] for i in each.class_ids] for each in dataset.samples}


@pytest.mark.parametrize("as_folder", [False, True])
@pytest.mark.parametrize("formats", [("yolo", "yolo"), ("yolo", "coco"), ("voc", "voc"), ("cvat", "kitti")])
def test_classes_merge_by_name_in_any_formats(tmp_path, formats, as_folder):
    paths = export(tmp_path / "x/a", formats[0], "cat", "fox"), export(tmp_path / "x/b", formats[1], "dog", "fox")
    dataset = read(tmp_path) if as_folder else read(*paths)
    assert dataset.class_names == ("cat", "fox", "dog") and dataset.image_counts == "2 train, 2 val"
    assert boxes(dataset) == {"a": ["cat", "fox"], "b": ["dog", "fox"]}
    assert labelled(dataset) == {"a": ["cat", "fox"], "b": ["fox", "dog"]}


@pytest.mark.parametrize(
    "files",
    [
        {
            f"{name}s/0.{suffix}": content
            for name in ("cat", "dog")
            for suffix, content in [("jpg", None), ("xml", voc_xml())]
        },
        {f"{day}/{name}": content for day in "ab" for name, content in [("images/0.jpg", None), ("labels/0.txt", ROW)]},
        files_of("cvat", {split: {"0": [("cat", CORNERS)]} for split in ("train", "val")}),
        {
            f"{day}/{name}": content
            for day in "ab"
            for name, content in [("0.jpg", None), ("0.txt", ROW), ("classes.txt", "cat")]
        }
        | {"data.yaml": "train: a\nval: b\nnames: [cat]"},
    ],
)
def test_a_dataset_of_several_folders_is_still_one(tmp_path, files):
    assert [sample.part for sample in read(write_tree(tmp_path, files)).samples] == [None, None]


def test_zips_are_parts_unless_they_lie_unpacked_beside_them(tmp_path):
    shutil.make_archive(tmp_path / "all/cats-v2", "zip", export(tmp_path / "all/cats", "voc", "cat"))
    shutil.make_archive(tmp_path / "all/pets", "zip", put_scenes(tmp_path / "pets", range(3)))
    put_scenes(tmp_path / "all/raw", [9]).joinpath("9.txt").unlink()
    for dataset in read(tmp_path / "all"), read(shutil.make_archive(tmp_path / "one", "zip", tmp_path / "all")):
        assert labelled(dataset) == {"cats": ["cat"], "pets.zip": ["cat", "dog", "fox"]}
        assert re.search("Images without labels beside the datasets.*raw", notes_of(dataset))


def test_pre_labels_join_only_when_they_are_named(tmp_path):
    card = ModelCard(("cow",), (64, 64), "letterbox", "yolo", target="yolov5")
    brightness_onnx(tmp_path / "model.onnx", [[32, 32, 20, 10, 1, 1]], card)
    own, drafts = export(tmp_path / "project/own", "coco", "cat"), tmp_path / "project/drafts"
    detector.predict(
        model=tmp_path / "model.onnx", source=put_scenes(tmp_path / "new", [0]), labels=["yolo"], out=drafts
    )
    assert read(tmp_path / "project").class_names == ("cat",)
    assert labelled(read(own, drafts)) == {"own": ["cat"], "drafts": ["cow"]}


def test_parts_that_are_named_as_splits_are_those_splits(tmp_path):
    dataset = read(put_scenes(tmp_path / "train", range(3)), put_scenes(tmp_path / "valid", [3]))
    assert dataset.image_counts == "3 train, 1 val"


def test_letter_case_tells_only_single_letters_apart(tmp_path):
    dataset = read(export(tmp_path / "a", "voc", "Cat", "K"), export(tmp_path / "b", "coco", "cat", "k"))
    assert labelled(dataset) == {"a": ["Cat", "K"], "b": ["Cat", "k"]}
    assert "b: 'cat' is taken to be the class 'Cat'" in notes_of(dataset)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"rename_classes": {"van": "car"}}, {"a": ["car", "cat"], "b": ["car"]}),
        ({"classes": ("van", "cat")}, {"a": ["cat"], "b": ["van"]}),
        ({"drop_classes": ("van",)}, {"a": ["car", "cat"]}),
        ({"unlabelled_classes": "background"}, {part: ["car", "cat", "van"] for part in "ab"}),
        ({"yolo_rows": "polygons", "data_format": "yolo"}, {"a": ["car", "cat"], "b": ["van"]}),
    ],
)
def test_keys_hold_for_all_parts_together(tmp_path, keys, expected):
    dataset = read(export(tmp_path / "a", "yolo", "car", "cat"), export(tmp_path / "b", "cvat", "van"), **keys)
    assert labelled(dataset) == expected


@pytest.mark.parametrize(
    ("images", "row", "expected"),
    [(1, "1" + ROW[1:], ["cat", "dog"]), (4, "1" + ROW[1:], ["dog"]), (4, "", ["cat", "dog"])],
)
def test_a_class_that_is_named_but_never_drawn(tmp_path, images, row, expected):
    """It may be missing by chance from one image, and not from four, unless they are all background."""
    files = {f"{number}.jpg": None for number in range(images)} | {f"{number}.txt": row for number in range(images)}
    second = write_tree(tmp_path / "b", files | {"classes.txt": "cat\ndog"})
    assert labelled(read(export(tmp_path / "a", "coco", "cat"), second))["b"] == expected


def test_what_cannot_be_combined_is_named(tmp_path):
    cats, unnamed = export(tmp_path / "a", "voc", "cat"), write_tree(tmp_path / "b", {"0.jpg": None, "0.txt": ROW})
    for paths, keys, message in [
        ((cats, cats), {}, "a 2 times"),
        ((), {}, "data= is empty"),
        ((cats, tmp_path / "gone"), {}, "gone does not exist"),
        ((cats, unnamed), {}, "Nothing names the classes of .*b"),
        ((cats,), {"unlabelled_classes": "background"}, "is for several datasets"),
        ((cats, export(tmp_path / "c", "coco", "dog")), {"yolo_rows": "polygons"}, "yolo_rows= is for yolo"),
    ]:
        with pytest.raises(InputError, match=message):
            read(*paths, **keys)
    assert read(cats, unnamed, rename_classes={"0": "cat"}).class_names == ("cat",)


def test_a_list_is_typed_saved_and_offered_again(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = ["2024, may/pets", "é/pets", "[old]"]
    for name, kind in zip(names, ("cat", "dog", "fox"), strict=True):
        export(Path(name), "coco", kind)
    keys = DataKeys(tuple(names[:2]))
    assert parse_value("data", keys.as_typed) == names[:2] and parse_value("data", "[old]") == "[old]"
    assert keys.portable()["data"] == [str(tmp_path / name) for name in names[:2]]
    assert list(labelled(detector.check(data=list(map(Path, names[:2]))).dataset)) == names[:2]
    assert (
        "é/pets (coco): 1 train, 1 val images. Not labelled there, and so not background: cat."
        in capsys.readouterr().out
    )


def train(*paths):
    data = for_training(DataKeys(paths), seed=0)
    return SimpleNamespace(
        card=ModelCard(data.dataset.class_names, (64, 64), "letterbox", "yolo", seen=data.seen),
        description=SimpleNamespace(lineage=data.lineage, data={}),
        **{split: {sample.path for sample in data.dataset.splits[split]} for split in ("train", "val")},
    )


def scored(model, *paths, split="val", file="best.ckpt"):
    with patch("detector.models.checkpoint.read_checkpoint", return_value=model):
        return {each.path for each in choose_split(for_model(DataKeys(paths), model.card, Path(file), split), split)}


def stems(paths):
    return {path.stem for path in paths}


def with_splits(root, **seeds):
    for split, own in seeds.items():
        put_scenes(root, own, split)
    return root


def test_each_part_has_the_splits_that_it_has_alone(tmp_path):
    paths = [
        put_scenes(tmp_path / "a", range(20)),
        with_splits(tmp_path / "b", train=range(20, 26), val=[26, 27], test=[28]),
        put_scenes(tmp_path / "c", range(30, 45)),
        with_splits(tmp_path / "d", train=range(50, 54), test=[54]),
    ]
    together, alone = train(*paths), [train(path) for path in paths]
    assert together.train == set().union(*(each.train for each in alone))
    assert together.val == set().union(*(each.val for each in alone))
    assert scored(together, *paths) == scored(together, *paths, file="best.onnx") == together.val
    assert scored(together, paths[0]) == alone[0].val
    assert stems(scored(together, *paths, split="test")) == {"28", "54"}


@pytest.mark.parametrize("backwards", [False, True])
def test_images_that_are_labelled_again_for_a_new_class_keep_their_sides(tmp_path, backwards):
    first = with_splits(tmp_path / "a", train=range(10), val=range(10, 14), test=[14, 15])
    again = put_scenes(tmp_path / "b", range(16))
    for seed in range(0, 16, 2):
        save_anew(again / f"{seed}.jpg")
    model = train(*[first, again][:: -1 if backwards else 1])
    assert len(model.train) == 20 and stems(model.train) == set(map(str, range(10)))
    assert stems(scored(model, first, again, split="test")) == {"14", "15"}


@pytest.mark.parametrize(
    "second",
    [
        {"train": [0, 1, 8, 9, 20, 21], "val": [2, 22]},
        {"train": [8, 9], "val": [0, 1]},
        {"train": [8, 9]},
        {"train": [0, 1, 2]},
        {"train": [20, 21], "val": [20, 21]},
        {"train": [20]},
    ],
)
def test_no_image_is_trained_on_in_one_part_and_scored_in_another(tmp_path, second):
    paths = with_splits(tmp_path / "a", train=range(8), val=[8, 9, 10]), with_splits(tmp_path / "b", **second)
    model = train(*paths)
    assert all(any(path.is_relative_to(part) for path in model.train) for part in paths)
    assert model.val and stems(model.train).isdisjoint(stems(model.val))
    assert scored(model, *paths) == model.val


def test_a_part_may_be_all_background(tmp_path):
    for seed in range(20, 30):
        put(tmp_path / "empty", f"{seed}.jpg", scene(seed), class_id=None)
    model = train(put_scenes(tmp_path / "a", range(10)), tmp_path / "empty")
    assert len(model.train | model.val) == 20


def test_a_model_is_scored_on_the_parts_that_have_its_classes(tmp_path):
    cats, dogs = export(tmp_path / "a", "voc", "cat", splits=["train"]), export(tmp_path / "b", "coco", "dog")
    others = shutil.copytree(dogs, tmp_path / "c")
    model = SimpleNamespace(card=ModelCard(("bird", "cat"), (64, 64), "letterbox", "yolo"))
    assert scored(model, cats, dogs, others) == {cats / "train/images/0.jpg"}


def test_a_run_on_a_list_resumes_exports_and_reports_each_part(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    data = [with_splits(Path("pets"), train=range(3), val=[3]), export(Path("cars"), "coco", "car", images=2)]
    run = detector.train(data=data, head="yolo", epochs=1, trainer={"limit_train_batches": 1}, out="run", **TINY_RUN)
    assert re.search(r"Dataset +Images +mAP50-95.*\n.*\n *pets +1 ", capsys.readouterr().out)
    assert "<td>pets<td>1" in (run.folder / "report.html").read_text()
    monkeypatch.chdir(run.folder)
    run = detector.train(resume=".", epochs=2)
    assert detector.export(model=run, format="onnx", sample=True, parity=False).path.exists()
    assert "pets" in detector.evaluate(model=run, data=[tmp_path / each for each in data]).by_part


def test_an_underscore_stands_for_a_space(tmp_path):
    dataset = read(export(tmp_path / "a", "coco", "stop sign"), export(tmp_path / "b", "kitti", "stop_sign"))
    assert labelled(dataset) == {"a": ["stop sign"], "b": ["stop sign"]}


def test_numbers_in_two_tables_need_not_mean_the_same(tmp_path):
    paths = [write_tree(tmp_path / name, {"a.jpg": None, "boxes.csv": "a.jpg,10,20,50,60,1"}) for name in "ab"]
    with pytest.raises(InputError, match=r"Nothing names the classes.*class column"):
        read(*paths)
    assert read(*paths, doubtful_labels="accept").class_names == ("1",)


def test_a_format_that_no_part_has_is_refused(tmp_path):
    with pytest.raises(InputError, match="data_format=voc fits none"):
        read(export(tmp_path / "a", "coco", "cat"), export(tmp_path / "b", "yolo", "dog"), data_format="voc")


def test_the_file_that_check_writes_keeps_what_each_image_labels(tmp_path):
    def labelled_by_image(dataset):
        return sorted(list(compress(dataset.class_names, each.labelled)) for each in dataset.samples)

    a, b, c = (export(tmp_path / name, "voc", name, splits=["train"]) for name in ("ant", "bee", "cow"))
    file = detector.check(data=[a, b], out=tmp_path / "out").annotations
    assert labelled_by_image(read(file)) == [["ant"], ["bee"]]
    assert labelled_by_image(read(c, file)) == [["ant"], ["bee"], ["cow"]]
    assert labelled_by_image(read(c, file, drop_classes=("bee",))) == [[], ["ant"], ["cow"]]
    assert labelled_by_image(read(c, file, unlabelled_classes="background")) == [["cow", "ant", "bee"]] * 3
