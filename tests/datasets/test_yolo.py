import pytest

from detector.core.errors import InputError
from tests.datasets.writers import CORNERS, ROW, images_in, jpeg, notes_of, objects_in, write_tree

CAT = [("cat", CORNERS)]
ROBOFLOW = {
    "train/images/a.jpg": None,
    "train/labels/a.txt": ROW,
    "valid/images/b.jpg": None,
    "valid/labels/b.txt": ROW,
}
ULTRALYTICS = {
    "images/train/a.jpg": None,
    "labels/train/a.txt": ROW,
    "images/val/b.jpg": None,
    "labels/val/b.txt": ROW,
}
BESIDE = {"obj/a.jpg": None, "obj/a.txt": ROW, "obj/b.jpg": None, "obj/b.txt": ROW}
BOTH = {"train": {"a": CAT}, "val": {"b": CAT}}


def one_image(rows, names="names: [cat, dog]"):
    return {"images/a.jpg": None, "labels/a.txt": rows, "data.yaml": names}


@pytest.mark.parametrize("at", ["", "data.yaml"])
@pytest.mark.parametrize(
    ("files", "paths"),
    [
        (ROBOFLOW, "train: ../train/images\nval: ../valid/images\ntest: ../test/images"),
        (ROBOFLOW, "train: /root/x/train/images\nvalid: C:\\Users\\x\\valid\\images"),
        (ROBOFLOW, "train: train\nvalidation: val/images\ntest:"),
        (ROBOFLOW, "train: train/images\ntest: valid/images"),
        (ROBOFLOW, ""),
        (ULTRALYTICS, "path: ../datasets/pets\ntrain: images/train\nval: [images/val]\ntest: null"),
        (
            ULTRALYTICS | {"1.txt": "./images/train/a.jpg", "2.txt": "/x/images/val/b.jpg"},
            "train: 1.txt\nval: 2.txt",
        ),
        (BESIDE | {"train.txt": "data\\obj\\A.JPG", "valid.txt": "b"}, ""),
    ],
)
def test_layouts(read, files, paths, at):
    assert objects_in(read(files | {"data.yaml": f"{paths}\nnames: [cat]"}, at)) == BOTH


def test_a_dataset_one_folder_down_with_macos_litter(read):
    files = {f"my_test/{name}": content for name, content in (ROBOFLOW | {"classes.txt": "cat"}).items()}
    litter = {"__MACOSX/my_test/train/labels/._a.txt": "\0\5", "my_test/train/images/._a.jpg": b"\0\5"}
    assert objects_in(read(files | litter)) == BOTH


def test_darknet(read):
    data = "classes = 1\ntrain = data/t.txt\nvalid = data/v.txt\nnames = data/obj.names\neval = coco"
    files = {
        "obj.data": data,
        "obj.names": "cat\n",
        "coco.names": "person\n",
        "t.txt": "data/obj/a.jpg",
        "v.txt": "data/obj/b.jpg",
    }
    assert objects_in(read(BESIDE | files)) == BOTH


def test_roboflows_darknet(read):
    files = {
        "train/a.jpg": None,
        "train/a.txt": ROW,
        "valid/b.jpg": None,
        "valid/b.txt": ROW,
        "README.roboflow.txt": "Hi",
    }
    dataset = read(files | {"train/_darknet.labels": "cat", "valid/_darknet.labels": "cat"})
    assert (objects_in(dataset), dataset.notes) == (BOTH, [])


def test_label_studio_states_the_ids(read):
    notes = {"categories": [{"id": 3, "name": "dog"}, {"id": 0, "name": "cat"}], "info": {}}
    dataset = read(
        {"images/a.jpg": None, "labels/a.txt": "3" + ROW[1:], "classes.txt": "cat\ndog", "notes.json": notes}
    )
    assert objects_in(dataset) == {"train": {"a": [("dog", CORNERS)]}}


def test_each_folder_may_number_the_classes_its_own_way(read):
    dataset = read(ROBOFLOW | {"train/labels/classes.txt": "cat\ndog", "valid/labels/classes.txt": "dog\ncat"})
    assert objects_in(dataset) == {"train": {"a": CAT}, "val": {"b": [("dog", CORNERS)]}}


def test_an_index_may_point_elsewhere(read):
    files = {f"datasets/pets/{name}": content for name, content in ULTRALYTICS.items()}
    index = "path: ../datasets/pets\ntrain: images/train\nval: images/val\nnames: {0: cat}"
    assert objects_in(read(files | {"project/pets.yaml": index}, "project/pets.yaml")) == BOTH


def test_roboflows_paths_never_reach_the_dataset_one_folder_up(read):
    index = "train: ../train/images\nval: ../valid/images\nnames: [cat]"
    own = {"own/data.yaml": index, "own/train/images/c.jpg": None, "own/train/labels/c.txt": ROW}
    dataset = read(ROBOFLOW | own, "own")
    assert objects_in(dataset) == {"train": {"c": CAT}}
    assert "no images were found for val" in notes_of(dataset)


def test_labels_lie_beside_a_linked_folder(read, tmp_path):
    write_tree(tmp_path, {"disk/a.jpg": None, "set/labels/a.txt": ROW})
    (tmp_path / "set/images").symlink_to(tmp_path / "disk")
    assert images_in(read({"set/data.yaml": "train: images\nnames: [cat]"}, "set/data.yaml")) == {
        "train": ["images/a.jpg"]
    }


def test_one_split_of_an_export_finds_its_names(read):
    assert objects_in(read(ROBOFLOW | {"data.yaml": "names: [cat]"}, "valid")) == {"train": {"b": CAT}}


@pytest.mark.parametrize("names", ["names: [no, 007, on, 1e3]", "names:\n  1: 007\n  0: no\n  2: on\n  3: 1e3"])
def test_names_are_strings(read, names):
    assert read(one_image(ROW, names)).class_names == ("no", "007", "on", "1e3")


def test_without_names_the_ids_serve(read):
    dataset = read({"a.jpg": None, "a.txt": "2" + ROW[1:]})
    assert dataset.class_names == ("0", "1", "2")
    assert "their ids are their names" in notes_of(dataset)


@pytest.mark.parametrize(
    ("files", "note"),
    [
        ({"data.yaml": "nc: 3\nnames: [cat, dog]"}, "nc: 3, but has 2 names"),
        ({"data.yaml": "names: [cat, cat]"}, "several ids one name"),
        ({"labels/classes.txt": "Katze\nHund"}, "differ from data.yaml"),
        ({"data.yaml": "nc: 2", "classes.txt": "cat\n\ndog"}, "blank lines"),
    ],
)
def test_doubtful_names_are_reported(read, files, note):
    assert note in notes_of(read(one_image(ROW) | files))


def test_boxes_and_polygons_mix(read):
    dataset = read(one_image(ROW + "# a comment\n1 0.1 0.25 0.5 0.5 0.3 0.75\n"))
    assert objects_in(dataset)["train"]["a"] == [("cat", CORNERS), ("dog", CORNERS)]


def test_keypoints_are_no_polygon(read):
    dataset = read(one_image(ROW.strip() + " 0.9 0.9 0.8 0.8", "kpt_shape: [2, 2]\nnames: [cat]"))
    assert objects_in(dataset)["train"]["a"] == CAT


def test_fractions_are_of_the_upright_photo(read):
    dataset = read(one_image(ROW) | {"images/a.jpg": jpeg(100, 80, orientation=6)})
    assert objects_in(dataset)["train"]["a"] == CAT


def test_empty_missing_and_orphan_label_files(read):
    dataset = read(
        one_image(ROW) | {"images/b.jpg": None, "labels/b.txt": "", "images/c.jpg": None, "labels/d.txt": ROW}
    )
    assert objects_in(dataset) == {"train": {"a": CAT, "b": [], "c": []}}
    orphan, missing = dataset.notes
    assert "without an image" in orphan and orphan.endswith("d.txt")
    assert "without a label file" in missing and missing.endswith("c.jpg")


def test_a_split_without_labels_is_not_background(read):
    index = "train: train/images\nval: valid/images\ntest: test/images\nnames: [cat]"
    dataset = read(ROBOFLOW | {"test/images/c.jpg": None, "data.yaml": index})
    assert objects_in(dataset) == BOTH
    assert "test split has no label files" in notes_of(dataset)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("2 0.5 0.5 0.1 0.1", "class id 2 is beyond the 2 names"),
        ("-1 0.5 0.5 0.1 0.1", "not a whole number"),
        ("0.5 0.5 0.1 0.1 0", "not a whole number"),
        ("0 50 40 10 10", "pixels"),
        ("0 nan 0.5 0.1 0.1", "NaN"),
        ("0 0.5 0.5 0.1", "4 fields"),
        ("0 0.5 0.5 0.1 0.1 0.9", "6 fields"),
        ("0,0,5,0,5,0,1,0,1", "looks like pixels"),
        ("cat 0.5 0.5 0.1 0.1", "'cat' is not a number"),
    ],
)
def test_a_bad_row_is_named(read, row, cause):
    with pytest.raises(InputError, match=rf"a\.txt, line 2: .*{cause}"):
        read(one_image(f"\n{row}\n"))


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"data.yaml": "names:\n\t- cat"}, "line 2: not valid YAML"),
        ({"data.yaml": "- cat"}, "should hold keys"),
        ({"data.yaml": "names: cat, dog"}, "must be a list"),
        ({"data.yaml": "names: {cat: 0}"}, "'cat' is not a number"),
        ({"data.yaml": "train: {a: b}"}, "a path or a list"),
        ({"data.yaml": "#" * 1_000_001}, "over the limit"),
        ({"other.yaml": "names: [bird]"}, "Point data= at one"),
        ({"data.yaml": "nc: 1", "a.names": "cat", "b.names": "dog"}, "name the classes differently"),
    ],
)
def test_a_bad_index_is_named(read, files, cause):
    with pytest.raises(InputError, match=cause):
        read(one_image(ROW) | files)


@pytest.mark.parametrize("keypoints", ["0.2 0.4 0.4 0.6", "0.2 0.4 0 0 0.4 0.6", "0.2 0.4 0.9 0.4 0.6 0.8"])
def test_rows_that_could_be_poses_or_polygons_need_the_key(read, keypoints):
    files = one_image(f"{ROW.strip()} {keypoints}")
    with pytest.raises(InputError, match=r"a\.txt, line 1.*yolo_rows=keypoints.*kpt_shape.*yolo_rows=polygons"):
        read(files)
    assert objects_in(read(files, yolo_rows="keypoints"))["train"]["a"] == CAT
    assert objects_in(read(files, yolo_rows="polygons"))["train"]["a"] != CAT


@pytest.mark.parametrize("keypoints", ["0.2 0.4 2", "0.2 0.4 1 0 0 0", "0.2 0.4 2 0.4 0.6 1 0 0 0"])
def test_visibility_flags_show_keypoints(read, keypoints):
    assert objects_in(read(one_image(f"{ROW.strip()} {keypoints}")))["train"]["a"] == CAT


@pytest.mark.parametrize(
    "rows",
    [
        "0 0.4 0.4 0.5 0.4 0.5 0.5 0.4 0.5",
        "0 0.4 0.4 0.5 0.4 0.5 0.5\n0 0.4 0.4 0.5 0.4 0.5 0.5 0.45 0.5",
    ],
    ids=["oriented box", "uneven lengths"],
)
def test_polygons_in_the_middle_are_no_poses(read, rows):
    assert objects_in(read(one_image(rows)))["train"]["a"][0] == ("cat", [40, 32, 50, 40])


def export(folder, names, row=ROW):
    files = ROBOFLOW | {"train/labels/a.txt": row, "valid/labels/b.txt": row}
    files["data.yaml"] = f"train: ../train/images\nval: ../valid/images\n{names}"
    return {f"{folder}/{name}": content for name, content in files.items()}


def classes_by_export(dataset, split="train"):
    return {
        sample.path.relative_to(dataset.root).parts[0]: dataset.class_names[sample.class_ids[0]]
        for sample in dataset.splits[split]
    }


CATS = export("cats", "names: [cat]")
JOINING = {"data.yaml": "train: [cats/train/images, dogs/train/images]\nval: cats/valid/images\nnames: [cat, dog]"}
EACH_ITS_OWN = {"cats": "cat", "dogs": "dog"}


@pytest.mark.parametrize(
    "dogs",
    [
        export("dogs", "names: [dog]"),
        export("dogs/v2", "names: [cat, dog]", "1" + ROW[1:]),
        export("dogs", "") | {"dogs/classes.txt": "dog"},
        export("dogs", "") | {"dogs/data.yaml": "names: [dog]"},
        export("dogs", "names: [dog]\nkpt_shape: [2, 2]", ROW.strip() + " 0.2 0.4 0.4 0.6"),
    ],
)
def test_exports_side_by_side_are_merged_by_name(read, dogs):
    dataset = read(CATS | dogs)
    assert dataset.class_names == ("cat", "dog")
    assert classes_by_export(dataset) == classes_by_export(dataset, "val") == EACH_ITS_OWN
    assert [sample.boxes.round().tolist() for sample in dataset.splits["train"]] == [[CORNERS]] * 2


def test_cvats_exports_side_by_side_keep_their_own_frames(read):
    files = {}
    for shade, name in enumerate(["cat", "dog"]):
        files |= {
            f"{name}s/obj.data": "train = data/train.txt\nnames = data/obj.names",
            f"{name}s/obj.names": name,
            f"{name}s/train.txt": "data/obj_train_data/0.jpg",
            f"{name}s/obj_train_data/0.jpg": jpeg(shade=9 * shade),
            f"{name}s/obj_train_data/0.txt": ROW,
        }
    assert classes_by_export(read(files)) == EACH_ITS_OWN


def test_an_export_without_names_is_not_given_its_neighbours(read):
    with pytest.raises(InputError, match=r"Nothing names the classes of .*dogs"):
        read(CATS | export("dogs", ""))


@pytest.mark.parametrize("at", ["", "data.yaml"])
@pytest.mark.parametrize(
    ("dogs", "source"),
    [(export("dogs", "names: [dog]"), "data.yaml"), (export("dogs", "") | {"dogs/classes.txt": "dog"}, "classes.txt")],
)
def test_exports_joined_under_other_names_need_the_key(read, dogs, source, at):
    files = CATS | dogs | JOINING
    with pytest.raises(InputError, match=f"dogs/{source} calls class 0 'dog'.*yolo_names=own.*yolo_names=joined"):
        read(files, at)
    assert classes_by_export(read(files, at, yolo_names="own")) == EACH_ITS_OWN
    assert classes_by_export(read(files, at, yolo_names="joined")) == {"cats": "cat", "dogs": "cat"}


def test_an_export_that_was_renumbered_follows_the_joining_file(read):
    assert classes_by_export(read(CATS | export("dogs", "names: [dog]", "1" + ROW[1:]) | JOINING)) == EACH_ITS_OWN


def test_one_exports_classes_may_be_renamed_but_not_reordered(read):
    index = "train: cats/train/images\nnames: "
    assert read(CATS | {"data.yaml": index + "[Katze]"}).class_names == ("Katze",)
    with pytest.raises(InputError, match="yolo_names=own"):
        read(CATS | {"data.yaml": index + "[dog, cat]"})


@pytest.mark.parametrize(
    "row",
    [
        "0,0.3,0.5,0.4,0.5",
        "0, 0.3, 0.5, 0.4, 0.5,",
        "0 0,3 0,5 0,4 0,5",
        "0;0,3;0,5;0,4;0,5",
        "0\t0,3\t0,5\t0,4\t0.5",
        "0 0.3 0.5 0.4 0.5 7",
        "0,0.3,0.5,0.4,0.5,-1",
        "0 0,1 0,25 0,5 0,3 0,2 0,75",
        "0 0.1,0.25 0.5,0.3 0.3,0.3 0.2,0.75",
    ],
)
def test_commas_and_track_ids(read, row):
    assert objects_in(read({"a.jpg": None, "a.txt": row}, yolo_rows="polygons")) == {"train": {"a": [("0", CORNERS)]}}
