"""DetectNet_v2's gridbox head."""

from collections.abc import Mapping

from torch import Tensor

from detector.coding.coder import Coder
from detector.coding.gridbox import UNIT
from detector.models.criteria.gridbox import GridboxCriterion
from detector.models.heads.head import Head
from detector.models.layers import Features
from detector.models.necks.fusion import Fusion

PYRAMID = {8, 16, 32}


class GridboxHead(Head):
    criterion = GridboxCriterion

    def __init__(self, coder: Coder, channels: Mapping[int, int], tower: bool | None = None) -> None:
        """A tower fuses a neck's levels into the one map. By default a pyramid gets one."""
        has_tower = set(channels) == PYRAMID if tower is None else tower
        fusion = Fusion(channels, coder.strides) if has_tower else None
        super().__init__(coder, fusion.channels if fusion else channels)
        self.tower = fusion

    def prior(self, quantity: str, stride: int) -> float:
        return stride / UNIT if quantity == "distances" else super().prior(quantity, stride)

    def run_towers(self, features: Features) -> dict[str, Tensor]:
        return super().run_towers(self.tower(features) if self.tower else features)


HEAD = GridboxHead
