"""Large frames as overlapping tiles plus the whole view, and the mending of objects that a seam cuts."""

import math
from collections.abc import Sequence

import numpy as np

from detector.core import boxes as geometry
from detector.core.card import Size
from detector.core.detections import Detections
from detector.core.errors import InputError
from detector.runtime.postprocessing.merging import MOST_CANDIDATES, in_blocks

OVERLAP = 0.2
MOST_TILES = 4096
SEAM_MARGIN = 0.01  # of the tile's side: a box that ends this near a seam is taken to be cut
SAME_OBJECT = 0.6
MOST_PIECES = 1000  # that are joined, or max_detections if that is more


def default_scale(whole_view_scale: float) -> float:
    """For a model not trained on tiles: twice the whole view's detail, and at least half the frame's."""
    return min(1.0, max(0.5, 2 * whole_view_scale))


def tile_windows(frame: Size, canvas: Size, scale: float) -> np.ndarray:
    """(N, 4) corners of evenly spread tiles that cover the frame; none if one would hold it all."""
    (tops, height), (lefts, width) = (
        _starts(length, max(1, round(side / scale))) for length, side in zip(frame, canvas, strict=True)
    )
    if len(tops) * len(lefts) > MOST_TILES:
        raise InputError(f"A {frame[1]}×{frame[0]} frame needs over {MOST_TILES} tiles. Lower tile_scale.")
    windows = np.array([(left, top, left + width, top + height) for top in tops for left in lefts])
    return windows if len(windows) > 1 else windows[:0]


def _starts(length: int, tile: int) -> tuple[list[int], int]:
    if length <= tile:
        return [0], length
    count = math.ceil((length - tile) / (tile * (1 - OVERLAP))) + 1
    return np.linspace(0, length - tile, count).round().astype(int).tolist(), tile


def stitch(
    tiles: Sequence[Detections], windows: np.ndarray, whole_view: Detections, frame: Size, max_detections: int
) -> Detections:
    """Candidates in the frame's pixels, from each tile's merged boxes (in its own pixels) and the whole view's."""
    intact, pieces, piece_windows = [], [], []
    for found, window in zip(tiles, windows, strict=True):
        found = found.with_boxes(found.boxes + np.tile(window[:2], 2))
        cut = _touches_seam(found.boxes, window, frame)
        intact.append(found[~cut])
        pieces.append(found[cut])
        piece_windows.append(np.tile(window, (int(cut.sum()), 1)))

    # The whole view is blurred, so it speaks only for what could be too large to lie whole in a tile.
    overlap = OVERLAP * geometry.sizes(windows[0])
    large = (geometry.sizes(whole_view.boxes) > overlap).any(axis=1)
    complete = Detections.concatenate([*intact, whole_view[large]])

    cut_boxes = Detections.concatenate(pieces)
    most = max(MOST_PIECES, min(max_detections, MOST_CANDIDATES))
    best = np.argsort(-cut_boxes.scores, kind="stable")[:most]
    cut_boxes, cut_windows = cut_boxes[best], np.concatenate(piece_windows)[best]
    wholes = complete.best(3 * most)
    unexplained = ~np.concatenate([_is_part_of(block, wholes) for block in in_blocks(cut_boxes)])
    return Detections.concatenate([complete, _join(cut_boxes[unexplained], cut_windows[unexplained])])


def _touches_seam(boxes: np.ndarray, window: np.ndarray, frame: Size) -> np.ndarray:
    is_seam = window != (0, 0, frame[1], frame[0])
    gaps = (boxes - window) * (1, 1, -1, -1)
    return ((gaps < SEAM_MARGIN * np.tile(geometry.sizes(window), 2)) & is_seam).any(axis=1)


def _is_part_of(pieces: Detections, complete: Detections) -> np.ndarray:
    """Whether each piece lies within a box of its class that was seen whole, and with a score worth trusting."""
    inside = geometry.intersections(pieces.boxes, complete.boxes) > SAME_OBJECT * geometry.areas(pieces.boxes)[:, None]
    trusted = complete.scores >= 0.5 * pieces.scores[:, None]
    return (inside & trusted & (pieces.class_ids[:, None] == complete.class_ids)).any(axis=1)


def _join(pieces: Detections, windows: np.ndarray) -> Detections:
    """Unite pieces from different tiles that agree wherever both tiles can see. They come best first."""
    boxes = pieces.boxes.copy()
    free = np.ones(len(pieces), bool)
    leaders = []
    for leader in range(len(pieces)):
        if not free[leader]:
            continue
        leaders.append(leader)
        free[leader] = False
        members = [leader]
        for member in members:  # grows, so that an object can span many tiles
            others = np.flatnonzero(free & (pieces.class_ids == pieces.class_ids[member]))
            others = others[(windows[others] != windows[member]).any(axis=1)]
            mine = _within(pieces.boxes[member], windows[others])
            theirs = _within(pieces.boxes[others], windows[member])
            shared = geometry.areas(_within(mine, theirs))
            agreeing = others[shared > SAME_OBJECT * (geometry.areas(mine) + geometry.areas(theirs) - shared)]
            agreeing = agreeing[pieces.scores[agreeing] >= 0.25 * pieces.scores[leader]]
            free[agreeing] = False
            members.extend(agreeing.tolist())
        boxes[leader] = (*pieces.boxes[members, :2].min(axis=0), *pieces.boxes[members, 2:].max(axis=0))
    return pieces.with_boxes(boxes)[np.array(leaders, int)]


def _within(boxes: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    return np.clip(boxes, np.tile(bounds[..., :2], 2), np.tile(bounds[..., 2:], 2))
