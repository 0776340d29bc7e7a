"""YOLOv5's Detect head."""

from detector.models.criteria.anchored import AnchorCriterion
from detector.models.heads.head import Head, logit


class YoloHead(Head):
    criterion = AnchorCriterion

    def prior(self, quantity: str, stride: int) -> float:
        if quantity == "objectness":
            return logit(min(8 / (640 / stride) ** 2, 0.02))  # eight objects in a 640 px image
        return logit(min(1 / self.coder.class_count, 0.99)) if quantity == "classes" else 0.0


HEAD = YoloHead
