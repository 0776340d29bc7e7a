"""The upright box around a rotated shape. Angles are in radians, clockwise on the screen."""

import math

from detector.datasets.parsing.raw_labels import Corners


def around_rectangle(x: float, y: float, width: float, height: float, angle: float) -> Corners:
    """The rectangle turns about its centre, (x, y)."""
    cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
    across, down = (abs(width) * cos + abs(height) * sin) / 2, (abs(width) * sin + abs(height) * cos) / 2
    return x - across, y - down, x + across, y + down


def around_ellipse(x: float, y: float, radius_x: float, radius_y: float, angle: float) -> Corners:
    cos, sin = math.cos(angle), math.sin(angle)
    across, down = math.hypot(radius_x * cos, radius_y * sin), math.hypot(radius_x * sin, radius_y * cos)
    return x - across, y - down, x + across, y + down
