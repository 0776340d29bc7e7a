import shutil

import pytest
import torch

import detector
from detector.core.errors import InputError
from detector.models.checkpoint import read_checkpoint
from detector.models.transfer import single_head
from tests.exporters.writing import untrained_checkpoint
from tests.support import ALL_HEADS
from tests.training.test_resume import assert_same_run

RUN = {"keep_classes": True, "image_size": 64, "batch_size": 2}


@pytest.fixture
def source(tmp_path):
    return untrained_checkpoint(tmp_path, "yolox", {"cat": 0.6, "Square": 0.7}, classes=("cat", "Square", "dog"))


def test_a_run_trains_its_branch_alone_and_resumes_exactly(few_shapes, source, tmp_path):
    keys = RUN | {"data": few_shapes, "weights": source, "epochs": 1}
    run = detector.train(out=tmp_path / "whole", **keys)
    before = read_checkpoint(source)
    for file in (run.best, run.last):
        after = read_checkpoint(file)
        assert after.card.class_names == ("cat", "Square", "dog", "circle", "triangle")
        assert after.card.thresholds == {"cat": 0.6}
        torch.testing.assert_close(single_head(after, 0).weights, before.weights, rtol=0, atol=0)
        branch = single_head(after, 1)
        assert branch.card.class_names == ("circle", "Square", "triangle")
        for name in ("backbone.pool.join.conv.weight", "neck.up_32.join.conv.weight"):
            assert not torch.equal(branch.weights[name], before.weights[name])

    detector.train(out=tmp_path / "cut", trainer={"max_steps": 3}, **keys)
    (tmp_path / "cut" / "best.ckpt").unlink()
    source.unlink()
    assert_same_run(detector.train(resume=tmp_path / "cut", trainer={"max_steps": -1}), run)


@pytest.mark.parametrize("head", ALL_HEADS)
def test_every_head_learns_only_in_its_branch_and_is_validated_in_the_whole_models_classes(head, few_shapes, tmp_path):
    module, data = detector.lightning(data=few_shapes, weights=untrained_checkpoint(tmp_path, head), **RUN)
    sum(module.losses(next(iter(data.train_dataloader()))).values()).backward()
    with_gradient = {name for name, each in module.network.named_parameters() if each.grad is not None}
    assert with_gradient == {name for name, _ in module.network.branches.named_parameters("branches")}
    assert {class_id for each in data.validation.samples for class_id in each.class_ids.tolist()} == {3, 4, 5}


def test_a_class_that_the_dataset_names_and_never_labels_is_kept(few_shapes, source, tmp_path):
    folder = shutil.copytree(few_shapes, tmp_path / "data")
    (folder / "data.yaml").write_text((folder / "data.yaml").read_text().replace("triangle]", "triangle, dog]"))
    module, _ = detector.lightning(data=folder, weights=source, freeze=32, thresholds={"dog": 0.3}, **RUN)
    assert module.card.thresholds == {"cat": 0.6, "dog": 0.3}
    assert module.network.architecture.head_classes == ((0, 1, 2), (3, 1, 4))
    assert not list(module.network.newest_branch.backbone.parameters())


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"weights": None, "backbone": "csp_n"}, "needs weights="),
        ({"qat": True}, "no qat=true"),
        ({"head": "yolov8"}, "cannot be changed"),
        ({"freeze": 0}, "takes 4 or 8 or 16 or 32"),
    ],
)
def test_what_could_not_keep_them_is_refused(few_shapes, source, keys, message):
    with pytest.raises(InputError, match=message):
        detector.lightning(**RUN | {"data": few_shapes, "weights": source} | keys)
