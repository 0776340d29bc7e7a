import json
import re
import shutil

import pytest
import timm
import torch

import detector
from detector.datasets.generated import write_shapes
from detector.models.checkpoint import read_checkpoint
from tests.support import TINY_RUN


def memorisable(folder, count, one_class=False):
    """Validated on the images that it trains on."""
    write_shapes(folder, {"train": count})
    for file in (folder / "labels/train").iterdir() if one_class else ():
        file.write_text(re.sub(r"(?m)^\d", "0", file.read_text()))
    names = "[shape]" if one_class else "[circle, square, triangle]"
    for kind in ("images", "labels"):
        shutil.copytree(folder / kind / "train", folder / kind / "val")
    (folder / "data.yaml").write_text(f"train: images/train\nval: images/val\nnames: {names}\n")
    return folder


@pytest.mark.parametrize(
    ("head", "count", "one_class"), [("gridbox", 10, False), ("yolo", 10, True), ("yolo", 3, False)]
)
def test_tiny_datasets_learn_from_random_weights(tmp_path, head, count, one_class):
    data = memorisable(tmp_path / "data", count, one_class)
    assert (
        detector.train(data=data, head=head, backbone="csp_n", image_size=96, epochs=14, out=tmp_path / "run").map50
        > 0.6
    )


def test_frozen_layers_keep_their_weights_and_statistics(trained, few_shapes, tmp_path):
    run = detector.train(
        data=few_shapes,
        weights=trained("yolo"),
        epochs=2,
        batch_size=2,
        freeze=4,
        validate_every=1,
        out=tmp_path,
    )
    before, after = read_checkpoint(trained("yolo").best).weights, read_checkpoint(run.last).weights
    before = {name: tensor for name, tensor in before.items() if tensor.is_floating_point()}  # the rest count batches
    unchanged = {name for name in before if torch.equal(before[name], after[name])}
    assert {name for name in unchanged if name.startswith("backbone")} == {
        name for name in before if name.startswith(("backbone.stem", "backbone.stages.0"))
    }


def test_an_explicit_head_wins_and_the_backbone_and_neck_are_still_loaded(trained, few_shapes, tmp_path, capsys):
    run = detector.train(data=few_shapes, weights=trained("yolo"), head="gridbox", epochs=1, batch_size=2, out=tmp_path)
    assert read_checkpoint(run.best).card.coder == "gridbox"
    assert re.search(r"backbone (\d+) of \1, neck (\d+) of \2, head 0 of", capsys.readouterr().out)


def test_a_dataset_without_splits_gets_one_that_evaluate_draws_again(trained, tmp_path):
    data = write_shapes(tmp_path / "data", {"train": 20}, seed=1)
    run = detector.train(data=data, weights=trained("yolo"), epochs=1, batch_size=2, out=tmp_path / "run")
    split, metrics = (
        json.loads((run.folder / "split.json").read_text()),
        detector.evaluate(model=run, data=data),
    )
    assert metrics.images == len(split["val"]) > 0 and not set(split["val"]) & set(split["train"])
    assert metrics.map == pytest.approx(run.map, abs=1e-5)


def test_the_report_stands_alone_and_keeps_names_as_text(few_shapes, tmp_path, capsys):
    renamed = {"circle": "<script>alert(1)</script>", "square": "${oc.env:HOME}"}
    run = detector.train(
        data=few_shapes, rename_classes=renamed, epochs=1, logger="tensorboard", out=tmp_path, **TINY_RUN
    )
    page = (run.folder / "report.html").read_text()
    assert "<script" not in page and "&lt;script&gt;" in page and "${oc.env:HOME}" in page
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="([^"]*)', page))
    assert "learned nothing" in capsys.readouterr().err
    assert list(tmp_path.rglob("events.out.tfevents.*"))


def test_a_tiled_run_predicts_with_tiles_by_default(trained, few_shapes, tmp_path):
    run = detector.train(
        data=few_shapes,
        weights=trained("yolo"),
        image_size=64,
        tile=True,
        tile_scale=0.5,
        epochs=1,
        out=tmp_path,
    )
    assert detector.evaluate(model=run, data=few_shapes).map == pytest.approx(run.map, abs=1e-4)
    model, image = detector.load(run), min((few_shapes / "images/val").iterdir())
    default, tiled, whole = (
        model.predict(image, confidence=0.01, tile=each).boxes.tolist() for each in (None, True, False)
    )
    assert default == tiled != whole


def test_weights_that_cannot_be_downloaded_stop_the_run(few_shapes, tmp_path, monkeypatch):
    def offline(*_, **__):
        raise ConnectionError("no network")

    monkeypatch.setattr(timm.models._builder, "load_state_dict_from_hf", offline)
    with pytest.raises(detector.InputError, match=r"(?s)ImageNet weights.*no network.*pretrained=false"):
        detector.train(data=few_shapes, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_mixed_precision_and_loader_workers_keep_what_was_learned(trained, few_shapes, tmp_path):
    keys = {"trainer.precision": "bf16-mixed", "optimizer.learning_rate": 1e-4, "workers": 1}
    assert (
        detector.train(data=few_shapes, weights=trained("gridbox"), epochs=1, batch_size=2, out=tmp_path, **keys).map50
        > 0.6
    )
