"""The keys that say how to read a dataset."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from detector.core.errors import require_choice
from detector.datasets.parsing.box_formats import BOX_FORMATS

_CHOICES = {
    "missing_labels": ("background", "skip"),
    "box_format": tuple(BOX_FORMATS),
    "crowd_boxes": ("ignore", "objects"),
    "stated_sizes": ("scale", "ignore"),
    "yolo_rows": ("polygons", "keypoints"),
    "yolo_names": ("own", "joined"),
    "unlabelled_classes": ("ignore", "background"),
    "unreadable_images": ("stop", "skip"),
    "doubtful_labels": ("stop", "accept"),
}


@dataclass(frozen=True, kw_only=True)
class LabelKeys:
    """Answers to what a dataset's files can leave open. None leaves the question to the files."""

    missing_labels: str | None = None
    box_format: str | None = None
    crowd_boxes: str | None = None
    stated_sizes: str | None = None
    yolo_rows: str | None = None
    yolo_names: str | None = None
    unlabelled_classes: str | None = None
    unreadable_images: str = "stop"
    doubtful_labels: str = "stop"

    def require_known_values(self) -> None:
        for key, value in self.label_keys().items():
            require_choice(key, value, _CHOICES[key])

    def label_keys(self) -> dict[str, str]:
        """Those that are set."""
        return {key: value for key in _CHOICES if (value := getattr(self, key)) is not None}


@dataclass(frozen=True)
class DatasetOptions(LabelKeys):
    format: str | None = None  # data_format=
    keep: tuple[str, ...] | None = None  # classes=
    drop: tuple[str, ...] = ()  # drop_classes=
    rename: Mapping[str, str] = field(default_factory=dict)  # rename_classes=
