import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, one_hot

from detector.models.heads.head import Criterion, Head
from detector.models.heads.matches import objects_of, paired_overlaps, read_slots


class CentreCriterion(Criterion):
    def assign(self, batch, canvas):
        objects, (stride,) = objects_of(batch), self.coder.strides
        cells = ((objects.boxes[:, :2] + objects.boxes[:, 2:]) / 2 // stride).astype(np.int64)
        places = np.column_stack([objects.images, cells[:, ::-1], np.zeros_like(objects.images)])
        return {"places": places, "boxes": objects.boxes, "class_ids": objects.class_ids}

    def losses(self, maps, targets):
        (stride,), count = self.coder.strides, max(1, len(targets["boxes"]))
        boxes, raw = read_slots(self.coder, maps, stride, targets["places"])
        logits = maps[f"centreness_{stride}"].permute(0, 2, 3, 1)
        centres = torch.zeros_like(logits).index_put_(tuple(targets["places"].T), torch.ones(()))
        kinds = one_hot(targets["class_ids"], self.coder.class_count).float()
        return {
            "box": 3 * (1 - paired_overlaps(boxes, targets["boxes"])[1]).sum() / count,
            "centreness": binary_cross_entropy_with_logits(logits, centres, reduction="sum") / count,
            "kinds": binary_cross_entropy_with_logits(raw["kinds"], kinds, reduction="sum") / count,
        }


class CentreHead(Head):
    criterion = CentreCriterion
