import json
import pickle
import shutil

import cv2
import numpy as np
import pytest
import torch

import detector
from detector.core.boxes import ious
from detector.core.errors import InputError
from detector.datasets.generated import write_shapes
from detector.datasets.reading import read_dataset
from detector.datasets.validation.fingerprints import fingerprints
from detector.datasets.validation.lineage import Lineage, Side
from detector.models.checkpoint import read_checkpoint
from detector.models.criteria.slots import read_slots
from detector.training.imitation import imitation_losses
from tests.exporters.writing import untrained_checkpoint
from tests.support import ALL_HEADS, TINY_RUN, detections, untrained
from tests.training.test_resume import assert_same_run


@pytest.fixture(scope="module")
def unlabelled(tmp_path_factory):
    """The folder of images, and their true labels."""
    folder = write_shapes(tmp_path_factory.mktemp("extra") / "shapes", {"train": 8}, seed=7)
    return folder / "images", read_dataset(folder).splits["train"]


def training_samples(**keys):
    module, data = detector.lightning(**TINY_RUN, **keys)
    return module, {each.path: each for each in data.batches.images.samples}, data.validation.samples


@pytest.mark.parametrize("head", ALL_HEADS)
def test_any_head_learns_a_teachers_box_and_score(head):
    network, card, config = untrained(head)
    coder = network.coder
    criterion = network.head.criterion(coder, np.ones(3, np.float32), config["head"]["loss"])
    maps = {name: each.detach().requires_grad_() for name, each in network(torch.zeros(2, 3, *card.image_size)).items()}
    last = read_slots(coder, criterion.ops, maps).boxes[0, -1].detach().numpy()
    box = last + np.tile(last[2:] - last[:2], 2) * (0.15, 0.1, -0.05, -0.1)  # at an IoU of 0.64
    found = [detections([box], [0.6], [2]), detections([], [])]
    optimizer = torch.optim.Adam(maps.values(), lr=0.1)
    for step in range(90):
        optimizer.param_groups[0]["lr"] = 0.2 * (1 - step / 90)
        optimizer.zero_grad()
        sum(imitation_losses(criterion, maps, found).values()).backward()
        optimizer.step()

    boxes, raw, _ = read_slots(coder, criterion.ops, {name: each.detach() for name, each in maps.items()})
    scores = coder.scores({each.name: each.activate(criterion.ops, raw[each.name]) for each in coder.quantities})
    slot, offset = divmod(int(scores[0].argmax()), scores.shape[2])
    assert coder.first_class(np.array(slot % coder.slots)) + offset == 2
    assert 0.4 < scores[0].max() < 0.65 and scores[1].max() < 0.1
    assert ious(boxes[0, slot][None].numpy(), found[0].boxes) > 0.85


def test_a_run_learns_from_an_export_keeps_none_of_it_and_resumes_exactly(few_shapes, exported, unlabelled, tmp_path):
    teacher = shutil.copy(exported("yolo", "onnx"), tmp_path / "teacher.onnx")
    keys = TINY_RUN | {
        "data": few_shapes,
        "head": "yolox",
        "epochs": 1,
        "teacher": teacher,
        "extra_images": unlabelled[0],
    }
    run = detector.train(out=tmp_path / "whole", **keys)
    assert "teacher_box_loss,teacher_scores_loss" in (run.folder / "metrics.csv").read_text()
    assert len(json.loads((run.folder / "split.json").read_text())["train"]) == 16 + 8
    last = read_checkpoint(run.last)
    assert last.weights.keys() == untrained("yolox")[0].state_dict().keys()
    lineage = Lineage.from_text(last.description.lineage, run.last)
    assert (lineage.sides_of(fingerprints(unlabelled[1])) == Side.TRAIN).all()

    detector.train(out=tmp_path / "cut", trainer={"max_steps": 3}, **keys)
    (tmp_path / "cut" / "best.ckpt").unlink()
    moved = teacher.rename(tmp_path / "moved.onnx")
    assert_same_run(detector.train(resume=tmp_path / "cut", teacher=moved, trainer={"max_steps": -1}), run)


def test_a_teacher_adds_to_the_loss_without_extra_images(few_shapes, trained):
    module, data = detector.lightning(data=few_shapes, teacher=trained("yolo"), **TINY_RUN)
    terms = pickle.loads(pickle.dumps(module)).losses(next(iter(data.train_dataloader())))
    assert terms["teacher_box"] > 0 and terms["teacher_scores"] > 0


def test_extra_images_get_the_teachers_boxes_by_class_name(few_shapes, trained, unlabelled):
    classes = {"classes": ["triangle", "circle", "blob"], "rename_classes": {"square": "blob"}}
    _, samples, _ = training_samples(data=few_shapes, teacher=trained("yolo"), extra_images=unlabelled[0], **classes)
    right = []
    for true in unlabelled[1]:
        taught = samples[true.path]
        assert taught.labelled == (True, True, False)
        same_class = taught.class_ids[:, None] == np.array([1, 2, 0])[true.class_ids]
        right += ((ious(taught.boxes, true.boxes) > 0.5) & same_class).any(axis=1)[~taught.ignored].tolist()
    assert len(right) >= 8 and np.mean(right) > 0.7


def test_no_extra_image_gives_a_held_out_one_away(trained, unlabelled, tmp_path):
    data = write_shapes(tmp_path / "data", {"train": 6, "val": 3, "test": 2}, seed=3)
    extra = shutil.copytree(unlabelled[0], tmp_path / "extra")
    new = set(extra.rglob("*.jpg"))
    shutil.copytree(data / "images", extra / "same")
    shutil.copy(min(new), extra / "z.jpg")
    for split in ("val", "test"):
        image = cv2.imread(str(data / "images" / split / f"{split}_0000.jpg"))
        cv2.imwrite(
            str(extra / f"small-{split}.png"), cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        )
        cv2.imwrite(str(extra / f"mirrored-{split}.png"), image[:, ::-1])
    _, samples, val = training_samples(data=data, teacher=trained("yolo"), extra_images=extra)
    assert {path for path in samples if path.is_relative_to(extra)} == new and len(val) == 3
    with pytest.raises(InputError, match="adds nothing: of its 11 images, 5 are"):
        training_samples(data=data, teacher=trained("yolo"), extra_images=data)


@pytest.mark.parametrize("kind", ["checkpoint", "onnx"])
def test_what_the_teacher_trained_on_is_not_validated_on(few_shapes, shapes, trained, exported, tmp_path, kind):
    data = shutil.copytree(few_shapes, tmp_path / "data")
    for part, suffix in (("images", "jpg"), ("labels", "txt")):
        shutil.copy(shapes / part / "train" / f"train_0003.{suffix}", data / part / "val" / f"seen.{suffix}")
    teacher = trained("yolo") if kind == "checkpoint" else exported("yolo", "onnx")
    _, _, val = training_samples(data=data, teacher=teacher)
    assert len(val) == 5 and "seen" not in [each.path.stem for each in val]


def test_what_cannot_teach_is_refused(few_shapes, trained, tmp_path):
    for keys, message in [
        ({"teacher": untrained_checkpoint(tmp_path, "yolo")}, r"None of the dataset's classes \(circle.*\(a, b, c\)"),
        ({"teacher": tmp_path / "missing.onnx"}, "missing.onnx does not exist"),
        ({"extra_images": few_shapes}, "needs a teacher="),
        ({"teacher": trained("yolo"), "extra_images": tmp_path}, "takes a folder of images"),
        ({"teacher": trained("yolo"), "cuda_graph": True}, "cannot replay a teacher"),
    ]:
        with pytest.raises(InputError, match=message):
            training_samples(data=few_shapes, **keys)
