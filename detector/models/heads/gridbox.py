"""DetectNet_v2's gridbox head."""

from detector.coding.gridbox import UNIT
from detector.models.criteria.gridbox import GridboxCriterion
from detector.models.heads.head import Head


class GridboxHead(Head):
    criterion = GridboxCriterion

    def prior(self, quantity: str, stride: int) -> float:
        return stride / UNIT if quantity == "distances" else super().prior(quantity, stride)


HEAD = GridboxHead
