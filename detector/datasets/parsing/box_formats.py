"""What the four numbers of a box can mean. The functions take single numbers or whole columns alike."""

from collections.abc import Callable
from typing import Any, NamedTuple

Conversion = Callable[[Any, Any, Any, Any], tuple[Any, Any, Any, Any]]


class BoxFormat(NamedTuple):
    meaning: str
    to_corners: Conversion
    from_corners: Conversion


BOX_FORMATS = {
    "xyxy": BoxFormat(
        "two corners",
        lambda x1, y1, x2, y2: (x1, y1, x2, y2),
        lambda x1, y1, x2, y2: (x1, y1, x2, y2),
    ),
    "xywh": BoxFormat(
        "a corner and a size",
        lambda x, y, width, height: (x, y, x + width, y + height),
        lambda x1, y1, x2, y2: (x1, y1, x2 - x1, y2 - y1),
    ),
    "cxcywh": BoxFormat(
        "a centre and a size",
        lambda x, y, width, height: (x - width / 2, y - height / 2, x + width / 2, y + height / 2),
        lambda x1, y1, x2, y2: ((x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1),
    ),
}
