"""The loss between a student's maps and a teacher's boxes, whatever the heads of the two."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy

from detector.core.detections import Detections
from detector.models.criteria.criterion import Criterion, Labels, Maps
from detector.models.criteria.slots import paired_overlaps, read_slots, take

CANDIDATES = 400  # the student's best-scored slots in each image, among which the teacher's boxes are matched
SLOTS_PER_BOX, LEAST_OVERLAP = 4, 0.3
BOX_GAIN, SCORE_GAIN = 2.0, 1.0


def imitation_losses(criterion: Criterion, maps: Maps, found: Sequence[Detections]) -> dict[str, Tensor]:
    """Each of the teacher's boxes goes to the slots that predict it best. They learn its place and its score.

    What the teacher does not find teaches nothing, so its misses do not become the student's.
    """
    coder, ops = criterion.coder, criterion.ops
    slots = read_slots(coder, ops, maps)
    scores = coder.scores({each.name: each.activate(ops, slots.raw[each.name]) for each in coder.quantities})
    hints = Labels.padded([(each.boxes, each.class_ids, np.zeros(len(each), bool)) for each in found])
    confidences = torch.zeros(hints.present.shape)
    confidences[hints.present] = torch.from_numpy(np.concatenate([each.scores for each in found])).float()
    true, class_ids, confidences = (
        each.to(scores.device)[:, :, None] for each in (hints.boxes, hints.class_ids, confidences)
    )

    with torch.no_grad():
        best = scores.amax(2).topk(min(CANDIDATES, scores.shape[1])).indices[:, None]  # (batch, 1, candidates)
        first_classes = torch.as_tensor(coder.first_class(np.arange(coder.slots)), device=scores.device)
        offsets = class_ids - first_classes[best % coder.slots]
        places = best * scores.shape[2] + offsets.clamp(0, scores.shape[2] - 1)
        overlaps, _ = paired_overlaps(take(slots.boxes, best), true)
        allowed = (offsets >= 0) & (offsets < scores.shape[2]) & (overlaps >= LEAST_OVERLAP) & (confidences > 0)
        alignment = take(scores.flatten(1)[..., None], places)[..., 0].sqrt() * overlaps**6 * allowed
        alignment, chosen = alignment.topk(min(SLOTS_PER_BOX, alignment.shape[2]))
        places, overlaps = places.gather(2, chosen), overlaps.gather(2, chosen)
        wanted = confidences * overlaps.amax(2, keepdim=True) * alignment / alignment[..., :1].clamp(min=1e-30)

    _, generalised = paired_overlaps(take(slots.boxes, places // scores.shape[2]), true)
    given = take(scores.flatten(1)[..., None], places)[..., 0].nan_to_num()  # the other terms report a divergence
    score_loss = binary_cross_entropy(given, wanted, (alignment > 0).float(), reduction="sum")
    box_loss, total = (wanted * (1 - generalised)).sum(), wanted.sum().clamp(min=len(found))
    return {"teacher_box": BOX_GAIN * box_loss / total, "teacher_scores": SCORE_GAIN * score_loss / total}
