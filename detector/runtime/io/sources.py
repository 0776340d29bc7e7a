"""What `source=` names: image files, videos or a camera."""

import glob
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from detector.core.errors import InputError
from detector.core.images import IMAGE_SUFFIXES, walk

VIDEO_SUFFIXES = {".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm", ".wmv"}
USUAL_FRAME_RATE = 30.0


@dataclass(frozen=True)
class Source:
    path: Path
    name: Path  # unique among the sources; results are written under it
    camera: int | None = None

    @property
    def is_video(self) -> bool:
        return self.camera is not None or self.path.suffix.lower() in VIDEO_SUFFIXES


def find_sources(text: str) -> list[Source]:
    path = Path(text).expanduser()
    if path.is_file():
        return [Source(path, Path(path.name))]
    if path.is_dir():
        root, files = path, [folder / name for folder, names in walk(path) for name in names]
    elif text.isdecimal():
        return [Source(Path(f"camera {text}"), Path(f"camera-{text}.mp4"), int(text))]
    else:
        files = [Path(match).absolute() for match in glob.glob(str(path), recursive=True)]  # noqa: PTH207
        if not files:
            raise InputError(f"The source {text} does not exist, and matches no file.")
        root = Path(os.path.commonpath([file.parent for file in files]))
    usable = sorted(file for file in files if file.suffix.lower() in {*IMAGE_SUFFIXES, *VIDEO_SUFFIXES})
    if not usable:
        raise InputError(f"The source {text} holds no images or videos.")
    return [Source(file, file.relative_to(root)) for file in usable]


class Video:
    """A video's frames in RGB, decoded one at a time."""

    def __init__(self, source: Source) -> None:
        os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        self._source = source
        self._capture = cv2.VideoCapture(str(source.path.absolute()) if source.camera is None else source.camera)
        if not self._capture.isOpened():
            raise InputError(f"{source.path} cannot be opened as a video.")
        rate, count = self._capture.get(cv2.CAP_PROP_FPS), self._capture.get(cv2.CAP_PROP_FRAME_COUNT)
        self.frame_rate = rate if rate > 0 else USUAL_FRAME_RATE
        self.length = int(count) if count > 0 else None

    def __iter__(self) -> Iterator[np.ndarray]:
        try:
            while (frame := self._capture.read()[1]) is not None:
                yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB, dst=frame)
        finally:
            self._capture.release()
