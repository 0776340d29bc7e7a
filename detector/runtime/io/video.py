"""Reading videos and cameras, and writing videos, one frame at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from detector.core.card import Size
from detector.core.errors import InputError
from detector.core.outputs import Outputs
from detector.runtime.io.containers import is_matroska, is_whole_matroska, mp4_seconds
from detector.runtime.io.sources import Source

USUAL_FRAME_RATE = 30.0


class VideoError(InputError):
    """One video cannot be read or written. The other sources can still be done."""


class Video:
    """A video's frames in RGB."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._capture = cv2.VideoCapture(str(source.path.absolute()) if source.camera is None else source.camera)
        if not self._capture.isOpened():
            raise VideoError(f"{source.path} cannot be opened as a video.")
        rate, count = self._capture.get(cv2.CAP_PROP_FPS), self._capture.get(cv2.CAP_PROP_FRAME_COUNT)
        self.frame_rate = rate if rate > 0 else USUAL_FRAME_RATE
        self.length = int(count) if count > 0 else None  # an estimate
        self._frames_read, self._seconds_read = 0, 0.0

    def __iter__(self) -> Iterator[np.ndarray]:
        while (frame := self._capture.read()[1]) is not None:
            self._frames_read += 1
            self._seconds_read = max(self._seconds_read, self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000)
            yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB, dst=frame)

    def close(self) -> None:
        self._capture.release()

    def require_whole(self) -> None:
        """Once the frames have run out, refuse a file that should have had more."""
        if not self._frames_read or (self._source.camera is None and not self._is_whole()):
            raise VideoError(f"{self._source.path} is damaged: only {self._frames_read} frames could be read.")

    def _is_whole(self) -> bool:
        path = self._source.path
        if is_matroska(path):  # it holds no count, and its duration is that of its longest track
            return is_whole_matroska(path)
        if self._frames_read >= 0.9 * (self.length or 0) - 2:
            return True
        # The count includes frames that a recorder dropped or an editor trimmed, so the time has the last word.
        seconds = mp4_seconds(path) or (self.length or 0) / self.frame_rate
        return self._seconds_read >= 0.9 * seconds - 2 / self.frame_rate


@contextmanager
def video_writer(
    outputs: Outputs, path: Path, size: Size, frame_rate: float
) -> Iterator[Callable[[np.ndarray], object]]:
    """Takes RGB frames. The file gets its name only if it can be played."""
    with outputs.draft(path) as draft:
        writer = cv2.VideoWriter(str(draft.absolute()), cv2.VideoWriter.fourcc(*"mp4v"), frame_rate, size[::-1])
        try:
            if not writer.isOpened():
                raise VideoError(f"Cannot write the video {path}. Use draw=false to get the detections alone.")
            yield lambda rgb: writer.write(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))
        finally:
            writer.release()
        if mp4_seconds(draft) is None:  # OpenCV reports no failed write, but the index comes last
            raise VideoError(f"Cannot write the video {path} to its end. Is the disk full?")
