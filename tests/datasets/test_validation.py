"""No model is scored on what it or its ancestors trained on. Most of these models are records, with no network."""

import hashlib
import json
import shutil
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest

import detector
from detector.api.data import DataKeys, for_model, for_training
from detector.core.card import HeldOut, ModelCard, parse_card
from detector.core.errors import InputError
from detector.datasets.reading import read_dataset
from detector.datasets.splits import choose_split
from detector.datasets.validation import likeness, summary
from detector.datasets.validation.fingerprints import FINGERPRINT, fingerprints
from detector.datasets.validation.lineage import Lineage, Side
from tests.datasets.scenes import CLASSES, move, put, put_scenes, save_anew, scene, still_frame
from tests.support import TINY_RUN

FILES = ("best.ckpt", "best.onnx")


def stems(samples):
    return {sample.path.stem for sample in samples}


def train(root, parent=None, seed=0, **keys):
    """What a run would save, with the names that it trained and validated on."""
    data = for_training(DataKeys(root, **keys), seed, parent)
    card = ModelCard(data.dataset.class_names, (64, 64), "letterbox", "yolo", seen=data.seen)
    return SimpleNamespace(
        path=Path("best.ckpt"),
        card=parse_card(card.to_json(), Path()),
        description=SimpleNamespace(lineage=data.lineage, data={}),
        train=stems(data.dataset.splits["train"]),
        val=stems(data.dataset.splits["val"]),
    )


def scored(model, root, file="best.ckpt", split="val"):
    with patch("detector.models.checkpoint.read_checkpoint", return_value=model):
        return stems(choose_split(for_model(DataKeys(root), model.card, model.path.with_name(file), split), split))


def names(seeds):
    return set(map(str, seeds))


@pytest.mark.parametrize("seed", range(6))
def test_no_image_crosses_to_val_as_a_dataset_grows_and_is_renamed_moved_and_filtered(tmp_path, monkeypatch, seed):
    if seed % 2:  # as on a dataset too large for a card to list
        monkeypatch.setattr(summary, "MOST_RANKS", 8)
    random, root, model = np.random.default_rng(seed), tmp_path / "0", None
    contents, trained, held_out = {}, set(), set()  # each file's scene, by its stem
    for step in range(1, 6):
        for content in random.integers(0, 90, 30 if model is None else 8).tolist():  # some come twice
            stem = f"{len(contents)}-{random.integers(10**6)}"
            put(root, f"{random.integers(3)}/{stem}.jpg", scene(100 * seed + content), content % 3)
            contents[stem] = content
        for image in sorted(root.rglob("*.jpg")):
            if (choice := random.random()) < 0.3:
                stem = f"{random.integers(10**9)}"
                contents[stem] = contents[image.stem]
                move(image, root / f"folder {random.integers(3)}" / f"{stem}.jpg")
            elif choice < 0.4:
                image.unlink(), image.with_suffix(".txt").unlink()
        root = root.rename(tmp_path / str(step))

        for file in FILES if model else ():
            found = {contents[stem] for stem in scored(model, root, file)}
            assert found and not found & trained
        classes = tuple(random.permutation(CLASSES)[: random.integers(1, 4)].tolist())
        model = train(root, model, seed=int(random.integers(100)), classes=classes)
        trained |= {contents[stem] for stem in model.train}
        held_out |= {contents[stem] for stem in model.val}
        assert not trained & held_out


def test_real_runs_and_their_export_keep_the_split(tmp_path):
    def sides(run):
        listed = json.loads((run.folder / "split.json").read_text())
        return [{Path(path).stem for path in listed[side]} for side in ("train", "val")]

    root = put_scenes(tmp_path / "set", range(10))
    run = detector.train(data=root, epochs=1, out=tmp_path / "first", **TINY_RUN)
    history = [sides(run)]
    root = put_scenes(root, range(10, 14)).rename(tmp_path / "moved")
    history.append(sides(detector.train(resume=run.folder, data=root, epochs=2)))
    put_scenes(root, range(14, 18))
    run = detector.train(weights=run.last, data=root, classes=["dog"], seed=5, epochs=1, out=tmp_path / "second")
    history.append(sides(run))
    for (train_before, val_before), (train_after, val_after) in pairwise(history):
        assert train_before <= train_after and val_before <= val_after and not train_after & val_after

    put_scenes(root, [18])
    exported = detector.export(model=run, format="onnx", parity={"enabled": False})
    for model in (run.best, exported.path):
        assert detector.evaluate(model=model, data=root).images == len(history[-1][1]) + 1


def test_even_unrelated_runs_of_one_seed_keep_the_sides(tmp_path):
    first = train(put_scenes(tmp_path / "a", range(60)))
    grown = train(put_scenes(tmp_path / "b", range(100), "deeper"), classes=("dog",))
    assert first.val < grown.val and first.train < grown.train and 12 <= len(grown.val) <= 28
    assert train(tmp_path / "a", seed=1).val != first.val


@pytest.mark.parametrize(("objects", "backgrounds"), [(2, 0), (2, 1), (3, 0), (2, 30)])
@pytest.mark.parametrize("seed", range(4))
def test_both_sides_of_a_tiny_dataset_get_objects(tmp_path, objects, backgrounds, seed):
    for index in range(objects + backgrounds):
        put(tmp_path, f"{index}.jpg", scene(index), 0 if index < objects else None)
    model = train(tmp_path, seed=seed)
    assert model.train & names(range(objects)) and model.val & names(range(objects))


@pytest.mark.parametrize(("files", "cause"), [(["a", "b"], "one image"), (["val/a", "test/b"], "no training split")])
def test_too_little_to_train_on(tmp_path, files, cause):
    for name in files:
        put(tmp_path, f"{name}.jpg", scene(0))
    with pytest.raises(InputError, match=cause):
        train(tmp_path)


@pytest.mark.parametrize("file", FILES)
def test_a_model_is_scored_on_what_it_held_out_and_on_new_images(tmp_path, file):
    root = put_scenes(tmp_path / "set", range(30))
    model = train(root)
    assert scored(model, root, file) == model.val and scored(model, root, file, "train") == model.train
    put(root, "next frame.jpg", scene(int(min(model.train)), shift=1))
    assert scored(model, put_scenes(root, [30]), file) == model.val | {"30"}
    assert scored(model, put_scenes(tmp_path / "other", range(40, 50)), file) == names(range(40, 50))


def test_with_only_training_images_nothing_passes_for_validation(tmp_path):
    model = train(put_scenes(tmp_path / "set", range(30)))
    seen = put_scenes(tmp_path / "seen", map(int, model.train))
    for file in FILES:
        with pytest.raises(InputError, match="split=train"):
            scored(model, seen, file)
        assert scored(model, seen, file, "train") == model.train
    with pytest.raises(InputError, match="without that weights="):
        train(seen, model)
    held_out = train(put_scenes(tmp_path / "held out", map(int, model.val)), model)
    assert held_out.train and held_out.val


def test_images_that_were_saved_anew_keep_their_sides(tmp_path):
    model = train(put_scenes(tmp_path, range(30)))
    for image in list(tmp_path.glob("*.jpg")):
        save_anew(image)
    assert scored(model, tmp_path) == train(tmp_path, model, seed=1).val == model.val
    with pytest.raises(InputError, match="split=train"):  # An export can tell that it has seen them, but not which.
        scored(model, tmp_path, "best.onnx")


def test_a_card_stays_small_and_still_knows_every_held_out_image():
    prints = np.zeros(20_000, FINGERPRINT)
    prints["digest"] = np.arange(len(prints))
    is_val = summary.ranks(prints, 0) < summary.RANKS / 5
    lineage = Lineage().including(prints, np.where(is_val, Side.VAL, Side.TRAIN))
    seen = summary.summarise(lineage, prints[~is_val], prints[is_val])
    assert len(ModelCard(("a",), (64, 64), "letterbox", "yolo", seen=seen).to_json()) < 5500
    recalled = summary.expand(seen, prints, is_own_split=False)[0].records
    assert set(recalled["print"]["digest"][recalled["side"] == Side.TRAIN]) == set(prints["digest"][~is_val])


def test_a_small_dataset_is_recognised_after_a_large_one(tmp_path, monkeypatch):
    monkeypatch.setattr(summary, "MOST_RANKS", 8)
    model = train(put_scenes(tmp_path / "small", range(200, 215)), train(put_scenes(tmp_path / "large", range(150))))
    assert scored(model, tmp_path / "small", "best.onnx") == model.val


@pytest.mark.parametrize("named_in_order", [True, False])
def test_clips_and_copies_stay_whole(tmp_path, named_in_order):
    for clip in range(10):
        for frame in range(6):
            name = f"{clip} {frame}" if named_in_order else f"{frame * 7 % 6}{frame}/{clip} {frame}"
            put(tmp_path, f"{name}.jpg", scene(clip, shift=frame * (3 if named_in_order else 1)))
        save_anew(put(tmp_path, f"copies/{clip} copy.jpg", scene(clip)))
    model = train(tmp_path)
    clips = [{stem.split()[0] for stem in side} for side in (model.train, model.val)]
    assert all(clips) and not clips[0] & clips[1] and len(model.train | model.val) == 70


def test_mirrored_and_turned_copies_stay_with_their_originals(tmp_path):
    for index in range(20):
        for name, pixels in {"a": scene(index), "b": scene(index)[:, ::-1], "c": np.rot90(scene(index))}.items():
            put(tmp_path, f"{name}/{index}.jpg", pixels)
    model = train(tmp_path)
    assert model.val and not model.train & model.val


@pytest.mark.parametrize("one_camera", [True, False])
def test_files_sorted_by_class_leave_each_class_on_both_sides(tmp_path, one_camera):
    for index in range(60):
        pixels = still_frame(index) if one_camera else scene(index // 20, shift=index % 20)
        put(tmp_path, f"{index}.png", pixels, class_id=index // 20)
    model = train(tmp_path)
    assert model.val == names(index for index in range(60) if index % 20 >= 16)
    assert {int(stem) // 20 for stem in model.train} == {0, 1, 2}


def test_a_single_clip_is_cut_once_with_a_gap_that_later_runs_keep(tmp_path):
    for frame in range(60):
        put(tmp_path, f"{frame}.jpg", scene(0, shift=frame))
    model = train(tmp_path)
    assert model.val == names(range(48, 60)) and names(range(44)) <= model.train <= names(range(47))
    assert all(scored(model, tmp_path, file) == model.val for file in FILES)
    for frame in range(60, 70):
        put(tmp_path, f"{frame}.jpg", scene(0, shift=frame))
    later = train(tmp_path, model)
    assert later.val == model.val and model.train < later.train and "60" not in later.train


def test_a_still_camera_trains_and_its_new_footage_can_be_scored(tmp_path, capsys):
    for index in range(80):
        put(tmp_path / ("monday" if index < 50 else "friday"), f"{index}.png", still_frame(index))
    model = train(tmp_path / "monday")
    assert model.val == names(range(40, 50)) and len(model.train) == 35
    assert scored(model, tmp_path / "friday") == names(range(50, 80))
    assert "look much like training images" in capsys.readouterr().err
    assert train(tmp_path / "friday", model).val == names(range(74, 80))


@pytest.mark.parametrize("name", ["bccd", "cards", "aquarium"])
def test_real_photos_of_one_subject_are_not_one_group(shared_data, name):
    looks = fingerprints(read_dataset(shared_data / name).splits["train"][:200])["look"]
    assert np.bincount(likeness.groups(looks, len(looks))).max() <= 10


def test_alike_looks_are_found_across_buckets(monkeypatch):
    monkeypatch.setattr(likeness, "BUCKET_SIZE", 64)
    random = np.random.default_rng(0)
    looks = random.normal(0, 16, (1000, 64))
    moved = looks + random.normal(0, 3, looks.shape)
    assert (likeness.nearest(moved, looks)[1] == np.arange(1000)).mean() > 0.99
    assert 1000 <= len(set(likeness.groups(np.concatenate([looks, moved]), 0))) < 1010


def test_copies_in_a_datasets_own_splits_leave_training(tmp_path):
    put_scenes(put_scenes(tmp_path, range(10), "train"), range(8, 14), "val")
    save_anew(tmp_path / "val/9.jpg")
    model = train(tmp_path)
    assert (model.train, model.val) == (names(range(8)), names(range(8, 14)))
    assert train(tmp_path, model).train == model.train
    assert all(scored(model, tmp_path, file) == model.val for file in FILES)


def test_what_an_ancestor_trained_on_leaves_a_datasets_own_splits(tmp_path):
    grandparent = train(put_scenes(put_scenes(tmp_path / "a", range(10), "train"), range(10, 13), "val"))
    parent = train(put_scenes(tmp_path / "b", range(50, 60)), grandparent)
    root = tmp_path / "c"
    for folder, seeds in {"train": range(20, 30), "val": range(8, 13), "test": (0, 40)}.items():
        put_scenes(root, seeds, folder)
    assert train(root, parent).val == names(range(10, 13))
    for file in FILES:
        assert scored(parent, root, file) == names(range(10, 13)) and scored(parent, root, file, "test") == {"40"}


def test_a_val_split_made_of_the_training_images_is_used_and_called_what_it_is(tmp_path, capsys):
    model = train(put_scenes(put_scenes(tmp_path, range(5), "train"), range(5), "val"))
    assert model.train == model.val == scored(model, tmp_path) == names(range(5))
    assert capsys.readouterr().err.count("what the model memorised") == 2


VERSION_1_VAL = {"12", "16", "17", "0"}  # what version 1 held out of 0.jpg to 19.jpg, with seed=3 and classes=[cat,dog]


def version_1_run(tmp_path, keeps_split_file):
    root, folder = put_scenes(tmp_path / "set", range(20)), tmp_path / "run"
    folder.mkdir()
    sides = {"train": names(range(20)) - VERSION_1_VAL, "val": VERSION_1_VAL}
    if keeps_split_file:
        listed = {side: [str(root / f"{stem}.jpg") for stem in held] for side, held in sides.items()}
        (folder / "split.json").write_text(json.dumps(listed))
    fingerprint = hashlib.sha256("\n".join(sorted(f"{index}.jpg" for index in range(20))).encode()).hexdigest()[:16]
    card = ModelCard(("cat", "dog"), (64, 64), "letterbox", "yolo", held_out=HeldOut(fingerprint, 3), version=1)
    description = SimpleNamespace(lineage="", data={"data": str(root), "classes": ["cat", "dog"]})
    return root, SimpleNamespace(path=folder / "best.ckpt", card=card, description=description, **sides)


@pytest.mark.parametrize("keeps_split_file", [True, False])
def test_a_version_1_model_gets_its_old_split(tmp_path, keeps_split_file):
    root, model = version_1_run(tmp_path, keeps_split_file)
    root = root.rename(tmp_path / "moved")
    assert all(scored(model, root, file) == model.val for file in FILES)
    assert train(root, model, classes=("dog", "fox")).val == model.val


def test_a_version_1_model_is_not_scored_on_its_training_images_after_a_change(tmp_path):
    root, model = version_1_run(tmp_path, keeps_split_file=True)
    put_scenes(root, [20])
    assert all(scored(model, root, file) == model.val | {"20"} for file in FILES)
    move(root / f"{min(model.train)}.jpg", root / "renamed.jpg")
    assert scored(model, root) == train(root, model).val == model.val
    (model.path.parent / "split.json").unlink()
    with pytest.raises(InputError, match="split=train"):
        scored(model, root)


def test_a_version_1_checkpoint_finds_its_images_in_the_dataset_that_it_names(tmp_path):
    root, model = version_1_run(tmp_path, keeps_split_file=False)
    assert scored(model, put_scenes(shutil.copytree(root, tmp_path / "grown"), [20])) == model.val | {"20"}
    put_scenes(put_scenes(tmp_path / "split", range(10), "train"), range(10, 12), "val")
    model.card, model.description.data = replace(model.card, held_out=None), {"data": str(tmp_path / "split")}
    assert names(range(10, 12)) <= train(root, model).val <= names(range(10, 20))
