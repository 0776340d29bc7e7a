"""Mending untidy boxes, and noticing when so many need it that they must have been misread."""

from collections.abc import Iterator

import numpy as np

from detector.core import boxes as geometry
from detector.datasets.assembly.box_table import BoxTable
from detector.datasets.findings import Findings, is_most
from detector.datasets.parsing.box_formats import BOX_FORMATS

UNREPORTED_OVERHANG = 0.05  # pixels; rounding in a label file causes this much
CLEAR_OVERHANG = 2  # pixels; counting from 1 causes less
FAR_OVERHANG = 0.1  # of a box's side
SMALLEST_PART = 20  # boxes; a smaller file or folder is judged only with the rest of the dataset
SUSPICIOUS_SHARE, SUSPICIOUS_COUNT, STRAY_SHARE = 0.2, 5, 0.01

Doubt = tuple[str, str]  # the problem, and its remedy


def repair_boxes(table: BoxTable, findings: Findings) -> tuple[np.ndarray, np.ndarray]:
    """Corners in order and inside their image, and which of the boxes are left with any area."""
    first, second = table.written[:, :2], table.written[:, 2:]
    ordered = np.hstack([np.minimum(first, second), np.maximum(first, second)])
    corners = np.clip(ordered, 0, table.limits).astype(np.float32)
    had_size = (first != second).all(axis=1)
    kept = geometry.areas(corners) > 0
    overhangs = ((ordered < -UNREPORTED_OVERHANG) | (ordered > table.limits + UNREPORTED_OVERHANG)).any(axis=1)
    for kind, affected in [
        ("Boxes of no size, dropped", ~had_size),
        ("Boxes outside their image, dropped", had_size & ~kept),
        ("Boxes with reversed corners, put in order", kept & (first > second).any(axis=1)),
        ("Boxes that overhang their image, clipped", kept & overhangs),
    ]:
        for row in np.flatnonzero(affected).tolist():
            findings.warn(kind, table.where(row))
    return corners, kept


def doubt_misread_boxes(table: BoxTable, box_format: str | None, is_users_format: bool, findings: Findings) -> None:
    """`box_format` is the one that the boxes were read in, if their format allows for any other."""
    for rows in _whole_and_parts(table):
        doubt = None
        if box_format and not is_users_format:
            doubt = _format_doubt(table, rows, box_format) or _area_doubt(table, rows, box_format)
        if doubt := doubt or _repair_doubt(table, rows):
            return findings.doubt(*doubt, may_be_right=True)
    return None


def doubt_marks(table: BoxTable, is_object: np.ndarray, findings: Findings) -> None:
    """A crowd or a difficult object is the exception."""
    for rows in _whole_and_parts(table):
        objects = rows[is_object[rows]]
        marked = objects[table.marked[objects]]
        if is_most(len(marked), len(objects)):
            return findings.doubt(
                f"{len(marked):,} of {len(objects):,} boxes are marked as crowd or difficult, "
                f"as in {table.where(marked[0])}.",
                "To train on them, set crowd_boxes=objects. To ignore them, set crowd_boxes=ignore.",
            )
    return None


def _whole_and_parts(table: BoxTable) -> Iterator[np.ndarray]:
    """The rows of the whole dataset, and then those of each part that is large enough to judge."""
    yield np.arange(len(table.boxes))
    yield from (rows for rows in table.parts if SMALLEST_PART <= len(rows) < len(table.boxes))


def _format_doubt(table: BoxTable, rows: np.ndarray, box_format: str) -> Doubt | None:
    """Many boxes misfit as they were read, and next to none would in another box format."""
    written, limits = table.written[rows], table.limits[rows]
    misfits = _faults(written, limits).max(axis=0)
    different = len(np.unique(written[misfits], axis=0))  # A box that a still camera repeats counts once.
    are_many = different >= SUSPICIOUS_COUNT and misfits.mean() >= SUSPICIOUS_SHARE
    if not are_many and not is_most(misfits.sum(), len(rows)):
        return None
    remedies = [
        f"They would fit as {other.meaning}: if that is what they are, set box_format={name}."
        for name, other in BOX_FORMATS.items()
        if _faults(_reread(written, box_format, name), limits).max(axis=0).mean() <= STRAY_SHARE
    ]
    return (_misfitting(table, rows, misfits), " ".join(remedies)) if remedies else None


def _repair_doubt(table: BoxTable, rows: np.ndarray) -> Doubt | None:
    faults = _faults(table.written[rows], table.limits[rows], FAR_OVERHANG)
    misfits = faults.max(axis=0)
    # In a handful of boxes, a slip of each kind does not add up to a misreading.
    if not is_most(misfits.sum() if len(rows) >= SMALLEST_PART else faults.sum(axis=1).max(), len(rows)):
        return None
    return _misfitting(table, rows, misfits), "Check that the labels were made for these images."


def _misfitting(table: BoxTable, rows: np.ndarray, misfits: np.ndarray) -> str:
    return (
        f"{misfits.sum():,} of {len(rows):,} boxes are reversed, empty or reach outside their image, "
        f"as in {table.where(rows[misfits][0])}."
    )


def _area_doubt(table: BoxTable, rows: np.ndarray, box_format: str) -> Doubt | None:
    """Corners in the top left quarter of an image pass for a corner and a size, but their stated areas tell."""
    if box_format != "xywh":
        return None
    written, stated = table.written[rows], table.stated_areas[rows]
    as_read, as_corners = (
        np.isclose(geometry.areas(corners), stated, rtol=0.01)
        for corners in (written, _reread(written, box_format, "xyxy"))
    )
    telling = rows[as_corners & ~as_read]
    if not is_most(len(telling), len(rows)):
        return None
    return (
        f"The stated areas are those of boxes written as two corners, as in {table.where(telling[0])}.",
        "If that is what they are, set box_format=xyxy.",
    )


def _faults(corners: np.ndarray, limits: np.ndarray, allowed_overhang: float = 0) -> np.ndarray:
    """(3, N): which boxes are reversed, which are empty, and which overhang by more than this share of their side."""
    sizes = geometry.sizes(corners)
    overhang = np.maximum(-corners[:, :2], corners[:, 2:] - limits[:, 2:])
    overhangs = overhang > np.maximum(allowed_overhang * sizes, CLEAR_OVERHANG)
    return np.stack([sizes < 0, sizes == 0, overhangs]).max(axis=2)


def _reread(corners: np.ndarray, read_as: str, meant_as: str) -> np.ndarray:
    return np.stack(BOX_FORMATS[meant_as].to_corners(*BOX_FORMATS[read_as].from_corners(*corners.T)), axis=1)
