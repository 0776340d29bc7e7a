import inspect
import logging
import typing
import warnings

import pytest
import torch

import detector
from detector.api.config import Composer, compose
from detector.api.quiet import quiet
from detector.cli.help import COMMANDS
from detector.core.files import PACKAGE

FUNCTIONS = [name for name in detector.__all__ if name.islower()]


@pytest.mark.parametrize("command", COMMANDS)
def test_a_functions_typed_keys_are_those_of_its_config(command):
    (keys,) = typing.get_args(inspect.signature(getattr(detector, command)).parameters["keys"].annotation)
    extras = {"config_dir", "config"} if command == "train" else {"config_dir"}
    assert set(keys.__annotations__) == {*compose(command), *Composer(command).groups, *extras}


def test_the_package_is_typed_and_each_function_has_an_example():
    assert (PACKAGE / "py.typed").exists()
    assert [name for name in FUNCTIONS if f"detector.{name}(" not in getattr(detector, name).__doc__] == []


def test_network_is_the_checkpoints_module(released):
    network = detector.network(released / "b8d6d99/run")
    assert isinstance(network, torch.nn.Module) and not network.training
    assert network.backbone(torch.rand(1, 3, 64, 96))[32].shape[2:] == (2, 3)
    with pytest.raises(detector.InputError, match="is an export"):
        detector.network(released / "b8d6d99/yolo.onnx")


def test_lightning_refuses_the_keys_of_a_trainer_that_is_not_its_own():
    with pytest.raises(detector.InputError, match="takes no patience="):
        detector.lightning(patience=3)


def test_quiet_lets_a_users_messages_through_and_leaves_no_trace(caplog):
    chatty = logging.getLogger("pytorch_lightning.utilities.rank_zero")
    with pytest.warns(UserWarning, match="mine"):
        before = chatty.getEffectiveLevel(), list(warnings.filters)
        with quiet():
            assert not chatty.isEnabledFor(logging.INFO)
            warnings.warn("mine", stacklevel=1)
            logging.getLogger("my_project").warning("logged")
        assert (chatty.getEffectiveLevel(), warnings.filters) == before
    assert caplog.messages == ["logged"]
