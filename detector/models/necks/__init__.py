"""Necks: from a backbone's features to those that a head reads. One module per neck, naming its class NECK."""

from collections.abc import Collection, Mapping, Sequence

from torch import nn

from detector.core.errors import InputError
from detector.models.layers import Features


class Neck(nn.Module):
    """Built from the backbone's channels by stride, the strides that the head needs, and its options as keywords."""

    def __init__(self, inputs: Mapping[int, int], strides: Sequence[int]) -> None:
        super().__init__()
        self.channels = dict(inputs)  # of the features that `forward` returns, by stride

    def forward(self, features: Features) -> Features:
        return features


def require_strides(part: str, offered: Collection[int], needed: Sequence[int]) -> None:
    if not set(needed) <= set(offered):
        raise InputError(f"Features at the strides {list(needed)} are needed, but {part} has {list(offered)}.")
