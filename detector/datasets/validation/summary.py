"""The part of a lineage that fits in a model card, and so in an exported file.

Images are held out from the lowest rank up. The lowest ranks that were trained on therefore say the most: any other
image below them was never seen, however large the dataset is and however it has changed since.
"""

import numpy as np

from detector.core.card import SeenImages
from detector.datasets.validation import likeness
from detector.datasets.validation.fingerprints import FINGERPRINT
from detector.datasets.validation.lineage import RANKS, Lineage, Side, ranks

MOST_RANKS = 256  # of each side
LATEST_RANKS = 32  # so that a run's own dataset is recognised after a far larger one
MOST_LOOKS = 4


def summarise(lineage: Lineage, train: np.ndarray, val: np.ndarray) -> SeenImages:
    """`train` and `val` are the fingerprints of the latest run's images."""
    barred = np.sort(ranks(lineage.records["print"][lineage.records["side"] != Side.VAL], lineage.seed))
    latest = np.unique(ranks(train, lineage.seed))[:LATEST_RANKS]
    held_out = np.unique(ranks(val[lineage.sides_of(val) == Side.VAL], lineage.seed))
    spread = np.unique(np.linspace(0, len(train) - 1, MOST_LOOKS).astype(int))
    return SeenImages(
        seed=lineage.seed,
        trained=np.union1d(barred[:MOST_RANKS], latest).astype(">u4").tobytes().hex(),
        complete_below=int(barred[MOST_RANKS]) if len(barred) > MOST_RANKS else RANKS,
        held_out=held_out[:MOST_RANKS].astype(">u4").tobytes().hex(),
        looks=train["look"][spread].tobytes().hex(),
    )


def expand(seen: SeenImages, prints: np.ndarray, is_own_split: bool) -> tuple[Lineage, bool]:
    """The lineage of these images as far as the summary tells it, and whether some had to be presumed trained on.

    `is_own_split` says that they are a dataset's own validation images, where the held-out ones are expected.
    """
    rank = ranks(prints, seen.seed)
    trained, held_out = (np.isin(rank, np.frombuffer(bytes.fromhex(of), ">u4")) for of in (seen.trained, seen.held_out))
    if trained.any() or (held_out.any() and not is_own_split):
        presumed = ~trained & ~held_out & (rank >= seen.complete_below)
    else:  # Either these are other images, or all were saved anew and have other ranks.
        looks = np.frombuffer(bytes.fromhex(seen.looks), FINGERPRINT["look"])
        presumed = ~held_out & (2 * (likeness.same_pictures(looks, prints["look"]) >= 0).sum() > len(looks))
    sides = np.select([trained | presumed, held_out], [Side.TRAIN, Side.VAL], Side.NEW)
    return Lineage(seen.seed).including(prints, sides), bool(presumed.any())
