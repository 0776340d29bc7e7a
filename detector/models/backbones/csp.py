"""YOLOv5's backbone, from v6.0 on."""

from collections.abc import Sequence

from torch import Tensor, nn

from detector.models.backbones import Backbone
from detector.models.layers import (
    Activation,
    Conv,
    CrossStage,
    Features,
    Multiple,
    PyramidPool,
    scaled_channels,
    scaled_repeats,
)

BASE_CHANNELS = (64, 128, 256, 512, 1024)  # at the strides 2 to 32


class StagedBackbone(Backbone):
    """A stem, four stages that each halve the maps, and a last block on the coarsest."""

    def __init__(self, stem: nn.Module, stages: Sequence[nn.Module], pool: nn.Module, widths: Sequence[int]) -> None:
        super().__init__()
        self.stem, self.stages, self.pool = stem, nn.ModuleList(stages), pool
        self.channels = dict(zip((4, 8, 16, 32), widths, strict=True))

    def forward(self, images: Tensor) -> Features:
        current, features = self.stem(images), {}
        for stride, stage in zip(self.channels, self.stages, strict=True):
            features[stride] = current = stage(current)
        return {**features, 32: self.pool(current)}

    def later_stages(self, stride: int) -> nn.Module | None:
        return LaterStages(self, stride) if stride in (4, 8, 16) else None


class LaterStages(nn.Module):
    def __init__(self, backbone: StagedBackbone, stride: int) -> None:
        super().__init__()
        later = {str(index): each for index, each in enumerate(backbone.channels) if each > stride}
        self.strides = list(later.values())
        self.stages, self.pool = nn.ModuleDict({key: backbone.stages[int(key)] for key in later}), backbone.pool

    def forward(self, features: Features) -> Features:
        features = dict(features)
        for stride, stage in zip(self.strides, self.stages.values(), strict=True):
            features[stride] = stage(features[stride // 2])
        return features | {32: self.pool(features[32])}


class CspBackbone(StagedBackbone):
    def __init__(self, width: Multiple, depth: Multiple, activation: Activation = "silu") -> None:
        widths = [scaled_channels(base, width) for base in BASE_CHANNELS]
        stem = Conv(3, widths[0], 6, 2, activation)
        stages = [
            nn.Sequential(
                Conv(inputs, outputs, 3, 2, activation),
                CrossStage(outputs, outputs, scaled_repeats(base, depth), True, activation),
            )
            for inputs, outputs, base in zip(widths, widths[1:], (3, 6, 9, 3), strict=False)
        ]
        super().__init__(stem, stages, PyramidPool(widths[-1], activation), widths[1:])


BACKBONE = CspBackbone
