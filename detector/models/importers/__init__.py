"""Other projects' model files, a module for each. No code in a file is ever run."""

from typing import NamedTuple

from torch import Tensor

from detector.core.card import ModelCard
from detector.models.architecture import Architecture


class Imported(NamedTuple):
    card: ModelCard
    architecture: Architecture
    weights: dict[str, Tensor]
