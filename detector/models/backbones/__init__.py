"""Backbones: RGB in 0..1 goes in, and features by stride come out. One module per family, naming its class BACKBONE."""

from torch import nn


class Backbone(nn.Module):
    """Its options are its constructor's keywords. One that has the keyword `pretrained` gets that key's value."""

    channels: dict[int, int]  # of the features that `forward` returns, by stride
