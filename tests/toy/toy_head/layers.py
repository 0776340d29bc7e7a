import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss

from detector.models.criteria.criterion import Criterion
from detector.models.criteria.slots import paired_overlaps, read_slots
from detector.models.heads.head import Head
from detector.models.layers import Conv


class BestBoxCriterion(Criterion):
    """Each object goes to the three cells whose predicted boxes fit it best."""

    def forward(self, maps, labels):
        boxes, raw, _ = read_slots(self.coder, self.ops, maps)
        iou, generalised = paired_overlaps(boxes[:, None], labels.boxes[:, :, None])
        fits, cells = generalised.topk(3, dim=2)
        is_object, logits = labels.is_object[..., None], raw["kinds"].flatten(1)
        places = cells * self.coder.class_count + labels.object_classes[..., None]
        quality = iou.detach().gather(2, cells) * is_object
        wanted = torch.zeros_like(logits).scatter_reduce(1, places.flatten(1), quality.flatten(1), "amax")
        count = 3 * is_object.sum().clamp(min=1)
        return {
            "box": 3 * ((1 - fits) * is_object).sum() / count,
            "kinds": binary_cross_entropy_with_logits(logits, wanted, reduction="sum") / count,
            "count": 0.01 * mse_loss(maps["count"].mean(dim=(1, 2, 3)), labels.is_object.sum(dim=1).float()),
        }


class CentreHead(Head):
    criterion = BestBoxCriterion

    def __init__(self, coder, channels, width: int):
        (stride,) = coder.strides
        super().__init__(coder, {stride: width})
        self.stride, self.tower, self.count = stride, Conv(channels[stride], width, 3), nn.Conv2d(width, 1, 1)

    def forward(self, features):
        refined = self.tower(features[self.stride])
        maps = super().forward({self.stride: refined})
        return maps | {"count": self.count(refined)} if self.training else maps
