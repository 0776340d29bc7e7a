"""No neck at all: the head reads the backbone."""

from detector.models.necks import Neck

NECK = Neck
