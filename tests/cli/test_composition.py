import shutil
from dataclasses import dataclass

import pytest
import yaml
from hydra import compose as hydra_compose
from hydra import initialize_config_dir
from hypothesis import given
from hypothesis import strategies as st

import detector
from detector.api.config import compose
from detector.api.objects import with_objects, without_objects
from detector.api.train_config import train_config
from detector.cli.main import main
from detector.core.errors import InputError
from tests.support import TINY_RUN

TIMER = {"_target_": "pytorch_lightning.callbacks.Timer", "duration": {"hours": 1}}


@dataclass
class Blur:
    radius: int = 1

    def __call__(self, image, boxes):
        return image, boxes


def config_of(**keys):
    return train_config(keys)[0]


def write(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, encoding="utf-8")
    return file


@pytest.fixture
def experiment(tmp_path):
    def keys(text):
        write(tmp_path / "conf [a=1, ü]/experiment/mine.yaml", f"# @package _global_\n{text}")
        return {"config_dir": tmp_path / "conf [a=1, ü]", "experiment": "mine"}

    return keys


@pytest.fixture
def saved_run(tmp_path):
    """A run's folder, as it is before the first checkpoint."""

    def folder(**keys):
        return write(tmp_path / "run/config.yaml", yaml.safe_dump(without_objects(config_of()) | keys)).parent

    return folder


@given(st.lists(st.sampled_from([*"\\'\"${}[],:= ~&#?é猫\n\udc80a0_.", "${", "${x}", "???"]), min_size=1).map("".join))
def test_any_text_comes_through_hydra_unchanged(text):
    config = compose("predict", {"model": text, "classes": [text], "confidence": {text: 0.5}})
    assert (config["model"], config["classes"], config["confidence"]) == (text, [text], {text: 0.5})


def test_a_callers_hydra_is_left_as_it_was(tmp_path):
    write(tmp_path / "theirs.yaml", "answer: 42")
    with initialize_config_dir(str(tmp_path), version_base="1.3"):
        compose("train")
        assert hydra_compose("theirs").answer == 42


def test_each_source_of_keys_wins_over_those_before_it(released, experiment, tmp_path):
    keys = {"data": "photos"}
    assert config_of(**keys, backbone="csp_n")["image_size"] == 320
    keys |= {"weights": released / "b8d6d99/yolo.ckpt"}
    assert config_of(**keys)["image_size"] == [128, 128]
    keys |= experiment("image_size: 320")  # though that is the default too
    assert config_of(**keys)["image_size"] == 320
    keys |= {"config": write(tmp_path / "keys.yaml", "image_size: 96")}
    assert config_of(**keys)["image_size"] == 96
    assert config_of(**keys, image_size=64)["image_size"] == 64


def test_an_experiments_data_and_weights_are_honoured(released, experiment):
    weights = released / "b8d6d99/gridbox.ckpt"
    config, source = train_config(experiment(f"data: photos\nweights: {weights}\nout: runs/${{seed}}") | {"seed": 7})
    assert (config["data"], config["out"], source.path) == ("photos", "runs/7", weights)
    assert (config["head"]["name"], config["backbone"]["width"]) == ("gridbox", 0.125)


def test_an_experiments_choice_replaces_that_part_of_the_weights(released, experiment):
    config = config_of(weights=released / "b8d6d99/gridbox.ckpt", **experiment("defaults:\n- override /head: yolo"))
    assert "stride" not in config["head"]["coder"] and config["backbone"]["width"] == 0.125


@pytest.mark.parametrize(
    ("keys", "neck"),
    [
        ({"head": "gridbox"}, "fusion"),
        ({"head": "gridbox", "head.neck": "none"}, "none"),
        ({"experiment": "peoplenet"}, "none"),
        ({"experiment": "peoplenet", "neck": "pan"}, "pan"),
        ({"weights": "yolo.ckpt", "head": "gridbox"}, "pan"),
        ({"weights": "yolo.ckpt", "head": "gridbox", "backbone": "resnet18"}, "fusion"),
        ({"weights": "gridbox.ckpt", "head": "yolo"}, "pan"),
        ({"weights": "gridbox.ckpt", "head.neck": "none"}, "none"),
        ({"config": "run", "head": "gridbox"}, "fusion"),
    ],
)
def test_which_neck_is_chosen(released, keys, neck):
    config = config_of(**keys | {key: released / "b8d6d99" / keys[key] for key in keys.keys() & {"weights", "config"}})
    assert config["neck"]["name"] == config["head"]["neck"] == neck


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epocs: 3", "Did you mean 'epochs'"),
        ("head: {loss: {bx: 1}}", "head.loss.box"),
        ("head: gridbox", "override /head: gridbox"),
        ("resume: runs/train", "Type resume="),
        ("trainer: 3", "trainer"),
        ("epochs: [", "mine.yaml"),
        ("epochs: ${nothing}", "nothing"),
        ("classes: [no, 007]", "quote a name"),
    ],
)
def test_a_mistake_in_an_experiment_is_named(experiment, text, message):
    with pytest.raises(InputError, match=message):
        detector.train(**experiment(text))


def test_a_typed_key_does_not_hide_an_experiments_lone_value_for_its_section(experiment):
    with pytest.raises(InputError, match="augment is a section"):
        config_of(**experiment("augment: false"), augment={"hue": 0})


def test_an_experiment_may_use_lightnings_name_for_epochs(experiment):
    keys = experiment("trainer: {max_epochs: 7}")
    assert (config_of(**keys)["epochs"], config_of(**keys, epochs=2)["epochs"]) == (7, 2)


def test_a_users_file_is_not_hidden_by_ours(tmp_path):
    write(tmp_path / "experiment/peoplenet.yaml", "# @package _global_\nepochs: 1")
    with pytest.raises(InputError, match="another name"):
        config_of(config_dir=tmp_path, experiment="peoplenet")


def test_cfg_job_prints_a_config_with_the_users_own_group(tmp_path, capsys):
    write(tmp_path / "site/yard.yaml", "# @package _global_\nconfidence: 0.4\niou: 0.3")
    assert main(["predict", "+site=yard", "--cfg", "job", "iou=0.5", f"--config-dir={tmp_path}"]) == 0
    config = yaml.safe_load(capsys.readouterr().out)
    assert (config["confidence"], config["iou"]) == (0.4, 0.5)


def test_a_file_of_keys_keeps_names_as_text(tmp_path):
    file = write(tmp_path / "keys.yaml", "data: ${x}\nclasses: [no, 007]\nrename_classes: {on: 1.0}\nhead: gridbox")
    config = config_of(config=file, backbone="csp_n")
    assert (config["data"], config["classes"], config["rename_classes"]) == ("${x}", ["no", "007"], {"on": "1.0"})
    assert config["head"]["name"] == "gridbox"


def test_qat_takes_its_recipe_and_only_dataset_keys_from_the_checkpoint(released, tmp_path):
    import torch

    content = torch.load(released / "b8d6d99/yolo.ckpt", weights_only=True)
    content["detector"]["data"] |= {"data": "${oc.env:HOME}", "callbacks": [TIMER], "epochs": 99}
    torch.save(content, tmp_path / "odd.ckpt")
    config = config_of(weights=tmp_path / "odd.ckpt", qat=True, optimizer={"ema": 0.5})
    assert (config["optimizer"]["learning_rate"], config["optimizer"]["ema"]) == (5e-5, 0.5)
    assert (config["data"], config["epochs"], config.get("callbacks")) == ("${oc.env:HOME}", None, None)


def test_a_released_config_is_repeated_and_resumed_with_its_own_values(released, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = shutil.copytree(released / "b8d6d99/run", tmp_path / "y")  # its config says out: y
    saved = yaml.safe_load((run / "config.yaml").read_text())
    for config in (config_of(config=run / "config.yaml"), config_of(**saved), config_of(resume=run, head="yolo")):
        assert (config["backbone"]["width"], config["epochs"], config["augment"]["scale"]) == (0.125, 4, 0.2)
        assert config["resume"] or config["out"] is None
    assert config_of(**saved | {"out": "elsewhere"})["out"] == "elsewhere"
    assert config_of(config=run, epochs=None, backbone="csp_s")["backbone"]["width"] == 0.5


@pytest.mark.parametrize("change", [{"seed": 1}, {"head": "gridbox"}, {"weights": "other.ckpt"}, {"augment.hue": 0}])
def test_a_resume_refuses_what_would_have_no_effect(saved_run, change):
    with pytest.raises(InputError, match=f"cannot change {next(iter(change))}"):
        config_of(resume=saved_run(), **change)


def test_a_resume_runs_only_targets_that_the_user_has_given(saved_run, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    run = saved_run(callbacks=[TIMER])
    with pytest.raises(InputError, match=r"not run before.*config="):
        detector.train(resume=run)
    assert config_of(resume=run, callbacks=[])["callbacks"] == []
    with_objects(config_of(resume=run, config=run / "config.yaml"))
    assert config_of(resume=run)["callbacks"] == [TIMER]


def test_null_takes_the_callbacks_out_of_a_repeated_run(saved_run):
    assert config_of(config=saved_run(callbacks=[TIMER]), callbacks=None)["callbacks"] is None


def test_a_python_transform_is_saved_by_name_and_must_be_given_again(saved_run, capsys):
    config = config_of(transform=(blur := Blur()), callbacks=[Blur()])
    assert config["transform"] is blur
    run = saved_run(**without_objects(config))
    with pytest.raises(InputError, match="Give it again"):
        config_of(resume=run)
    resumed = config_of(resume=run, transform=blur)
    assert resumed["transform"] is blur and resumed["callbacks"] is None and "callbacks" in capsys.readouterr().err


def test_callbacks_are_chosen_from_their_group_and_can_be_tuned():
    config = config_of(callbacks=["early_stopping", "learning_rate"], **{"callbacks.early_stopping.patience": 3})
    stopping, monitor = with_objects(config)["callbacks"]
    assert (stopping.patience, type(monitor).__name__) == (3, "LearningRateMonitor")


def test_a_run_is_repeated_exactly_from_its_config(few_shapes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = detector.train(data=few_shapes, out="first", epochs=1, optimizer="adamw", callbacks=[TIMER], **TINY_RUN)
    saved = yaml.safe_load((first.folder / "config.yaml").read_text())
    again = detector.train(**saved)
    assert again.folder != first.folder and config_of(config=first.folder) == config_of(**saved)
    assert (again.folder / "metrics.csv").read_text() == (first.folder / "metrics.csv").read_text()


def test_targets_are_built_and_objects_pass_through():
    built = with_objects({"callbacks": [TIMER, mine := Blur()], "transform": {"_target_": f"{__name__}.Blur"}})
    assert built["callbacks"][0].time_remaining() == 3600 and built["callbacks"][1] is mine
    assert built["transform"] == Blur()
    with pytest.raises(InputError, match="PYTHONPATH"):
        with_objects({"transform": "no_such_module.blur"})
