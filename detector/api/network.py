"""detector.network"""

from pathlib import Path
from typing import TYPE_CHECKING

from detector.core.checking import checked, plain
from detector.core.errors import InputError
from detector.core.keys import PathText
from detector.zoo.model_files import is_export, model_file

if TYPE_CHECKING:
    from detector.models.network import Network


def network(model: PathText) -> "Network":
    """The `torch.nn.Module` of a checkpoint, a run or a published detector, on the CPU and in eval mode.

    It has a `backbone`, a `neck` and a `head`. It takes RGB in 0..1, with sides that 32 divides, and returns the
    head's raw maps by name.

    Example:
        >>> network = detector.network("runs/train/best.ckpt")
        >>> features_by_stride = network.backbone(torch.rand(1, 3, 320, 320))
    """
    if is_export(file := model_file(checked(plain(model), Path, "model"))):
        raise InputError(f"{file} is an export, which holds no torch module. Give the checkpoint that it came from.")

    from detector.models.checkpoint import read_checkpoint

    return read_checkpoint(file).network()
