"""Backbones: RGB in 0..1 goes in, and features by stride come out. One module per family, naming its class BACKBONE."""

from torch import nn


class Backbone(nn.Module):
    """Its options are its constructor's keywords. One that has the keyword `pretrained` gets that key's value."""

    channels: dict[int, int]  # of the features that `forward` returns, by stride

    def later_stages(self, stride: int) -> nn.Module | None:
        """The layers after the features at this stride, under the same names, as a module from features to features.

        None if there are none, or if they cannot run by themselves. A branch for added classes copies them.
        """
        return None
