import math
import re
import shutil

import pytest

from detector.api.config import Composer, compose
from detector.api.data import DataKeys
from detector.api.load import ModelKeys
from detector.api.objects import with_objects
from detector.api.train_config import train_config
from detector.cli.help import COMMANDS
from detector.cli.main import main
from detector.cli.syntax import parse_value, split_words
from detector.compression.settings import CompressSettings
from detector.core.checking import checked
from detector.core.errors import InputError
from detector.core.files import CONFIGS
from detector.core.nested import leaves, nested
from detector.core.unknown_keys import OUR_NAMES
from detector.exporters.settings import ExportSettings
from detector.runtime.options import PredictOptions
from detector.training.settings import TrainSettings


@pytest.mark.parametrize(
    ("word", "value"),
    [
        ("data=a=b, [c] ünï ${x} & #1", "a=b, [c] ünï ${x} & #1"),
        ("out=2024_01", "2024_01"),
        ("data='quoted twice'", "quoted twice"),
        ("image_size=[544,960]", [544, 960]),
        ("classes=[no,007,traffic light,猫]", ["no", "007", "traffic light", "猫"]),
        ("classes=person", ["person"]),
        ("rename_classes={van:car, Lkw groß: car}", {"van": "car", "Lkw groß": "car"}),
        ("logger_options.name=2024_01", "2024_01"),
        ("logger_options.notes=é = 1", "é = 1"),
        ("~trainer.max_time", None),
        ("+trainer.max_steps=5", 5),
        ("optimizer.learning_rate=1e-3", 0.001),
    ],
)
def test_values_are_read_as_typed(word, value):
    assert [parse_value(*pair) for pair in split_words([word]).items()] == [value]


@pytest.mark.parametrize("file", sorted(CONFIGS.glob("[bhneo]*/*.yaml")), ids=lambda file: file.stem)
def test_every_config_composes(file):
    config, _ = train_config({file.parent.name: file.stem})
    assert config["chosen"][file.parent.name] == file.stem
    assert checked(with_objects(config), TrainSettings).neck["name"] == config["head"]["neck"]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples_and_every_key(command, capsys):
    assert main([command, "--help"]) == 0
    text = capsys.readouterr().out
    assert f"  detector {command} " in text
    assert {*compose(command)} <= {*re.findall(r"(?m)^  (\w+):", text)}


@pytest.mark.parametrize("command", COMMANDS)
def test_no_key_of_any_command_takes_a_number_that_is_out_of_bounds(command):
    kinds = {"train": [TrainSettings, DataKeys], "export": [ExportSettings, DataKeys], "check": [DataKeys]}
    kinds["compress"] = [CompressSettings, DataKeys]
    config = with_objects(train_config({})[0]) if command == "train" else compose(command)
    config |= {key: "x" for key in ("model", "data") if key in config}
    for kind in kinds.get(command, [PredictOptions, ModelKeys]):
        checked(config, kind)
        for path in [path for path, _ in leaves(config) if path[0] in kind.__dataclass_fields__]:
            for bad in (math.nan, math.inf, [math.inf], {"a": -math.inf}, 10**30):
                if path != ("head", "neck") and (bad != 10**30 or type(dict(leaves(config))[path]) is int):
                    with pytest.raises(InputError, match=path[0]):
                        checked(nested(dict(leaves(config)) | {path: bad}), kind)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train data=nowhere", "nowhere"),
        ("train epocs=3", "Did you mean 'epochs'"),
        ("train epochs=many", "epochs"),
        ("train head=yollo", "Did you mean 'yolo'"),
        ("train optimizer.learning_rat=1", "optimizer.learning_rate"),
        ("train trainer.devises=2", "Did you mean 'devices'"),
        ("train data=bare", "label"),
        ("train resume=bare", "config.yaml"),
        ("train epochs 3", "key=value"),
        ("train epochs=1,2", "--multirun"),
        ("train --sweep", "--sweep"),
        ("train --config-dir nowhere", "nowhere"),
        ("train config=notes.pt", "notes.pt"),
        ("train backbone=resnet18 neck=none backbone.width=1", "backbone.width"),
        ("train drop_classes.a=1", "drop_classes"),
        ("predict model=notes.onnx source=", "source"),
        ("train trainer=3", "trainer.KEY=VALUE"),
        ("train cache_gb=inf", "cache_gb"),
        ("train class_weights={circle:inf}", "class_weights.circle"),
        ("export", "needs model="),
        ("export model=notes.ckpt", "notes.ckpt"),
        ("export model=missing.ckpt", "does not exist"),
        ("predict model=notes.onnx source=bare", "notes.onnx"),
        ("predict model=notes.tflite source=bare", "notes.tflite"),
        ("predict model=notes.onnx source=nowhere", "nowhere"),
        ("predict model=notes.onnx source=bare font=notes.pt", "font=notes.pt"),
        ("evaluate model=notes.pt data=bare", "notes.pt"),
        ("check data=nowhere", "nowhere"),
        ("predict conf=0,5", "point: conf=0.5. To try each value in turn, add --multirun. Also, the key conf is"),
        ("train epochs=1,000", "epochs=1000"),
        ("train image_size=640,480", "'image_size=[640,480]'"),
        ("train --epochs 3", "Write epochs=3"),
        ("train -m --img=640", "Write image_size=640"),
        ("train epochs = 3", "Write epochs=3"),
        ("train epochs= 3", "space: epochs=3"),
        ("train image_size=[640, 480] seed=1", "'image_size=[640,480]'"),
        ("train data=my photos", "data='my photos'"),
        ("train model=yolo11n.pt", "Use weights="),
        ("train lr0=0.01", "Use optimizer.learning_rate="),
        ("train mosaic=0", "Did you mean 'augment.mosaic'"),
        ("train freeze=10", "10. Give 0, 2, 4, 8, 16 or 32."),
        ("predict notes.onnx bare", "Write model=notes.onnx"),
        ("predict model=notes.onnx bare", "Write source=bare"),
        ("predict source=notes.pt bare", "pattern"),
        ("predict --source rtsp://me:secret@camera/1", "Write source='rtsp://***@camera/1'"),
        ("predict model=notes.onnx source=bare iou=50", "iou: 50. Give a number from 0 to 1."),
        ("predict model=notes.onnx source=bare draw=no", "Give true or false"),
        ("predict device=0", "CUDA_VISIBLE_DEVICES"),
        ("export half=True", "Use precision=fp16"),
        ("detect val model=notes.pt", "detector evaluate"),
        ("trian", "Did you mean 'train'"),
    ],
)
def test_a_mistake_gets_a_short_message_and_status_2(line, message, few_shapes, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(few_shapes / "images/val", "bare")
    for suffix in ("ckpt", "onnx", "tflite", "pt"):
        (tmp_path / f"notes.{suffix}").write_text("not a model")
    assert main(line.split()) == 2
    error = capfd.readouterr().err
    assert message in error and len(error.splitlines()) <= 3
    assert not (tmp_path / "runs").exists()


def test_the_keys_that_are_advised_exist():
    known = {name for command in COMMANDS for name in Composer(command).key_names()}
    advised = {each.partition("=")[0] for ours in OUR_NAMES.values() for each in ours.split()}
    assert advised - known == {"trainer.max_time"}  # one of Lightning's, which the config does not list
