"""Decoding a video, one frame at a time, with OpenCV."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from detector.core.errors import InputError
from detector.runtime.io.containers import is_matroska, is_whole_matroska, mp4_seconds

USUAL_FRAME_RATE = 30.0
TEXT_CODEC = cv2.VideoWriter.fourcc(*"ansi")  # FFmpeg would play a text file as a terminal shows it


class VideoError(InputError):
    """One video cannot be read. The other sources can still be done."""


@dataclass(frozen=True)
class VideoFrame:
    pixels: np.ndarray  # RGB
    number: int
    time: float  # seconds from the first frame


@dataclass(frozen=True)
class VideoInfo:
    frame_rate: float = USUAL_FRAME_RATE
    length: int | None = None  # an estimate
    is_live: bool = False


class Video:
    """An open capture. `name` stands for it in messages."""

    def __init__(self, capture: cv2.VideoCapture, name: str, advice: str = "") -> None:
        if not capture.isOpened() or capture.get(cv2.CAP_PROP_FOURCC) == TEXT_CODEC:
            capture.release()
            raise VideoError(f"{name} cannot be opened as a video. {advice}".rstrip())
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # OpenCV 4.11 would leave a phone's video on its side
        self._capture, self.name = capture, name
        rate, count = capture.get(cv2.CAP_PROP_FPS), capture.get(cv2.CAP_PROP_FRAME_COUNT)
        self.info = VideoInfo(rate if 0 < rate <= 1000 else USUAL_FRAME_RATE, int(count) if count > 0 else None)
        self._frames_read, self._seconds_read = 0, 0.0

    def __iter__(self) -> Iterator[VideoFrame]:
        last_stamp = 0.0
        while (pixels := self._capture.read()[1]) is not None:
            stamp = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            if self._frames_read:
                # A raw stream has no timestamps, and those of joined recordings start again.
                step = stamp - last_stamp if stamp > last_stamp else 1 / self.info.frame_rate
                stamp = stamp or last_stamp + step
                self._seconds_read += step
            last_stamp = stamp
            self._frames_read += 1
            rgb = cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB, dst=pixels)
            yield VideoFrame(rgb, self._frames_read - 1, round(self._seconds_read, 6))

    def close(self) -> None:
        self._capture.release()

    def require_whole(self, file: Path | None = None) -> None:
        """Once the frames have run out, refuse a video that should have had more."""
        if not self._frames_read or not self._is_whole(file):
            raise VideoError(f"{self.name} is damaged or cut short: only {self._frames_read} frames could be read.")

    def _is_whole(self, file: Path | None) -> bool:
        if file and not file.is_file():  # a pipe, whose writer could not know its length
            return True
        if file and is_matroska(file):  # it holds no count, and its duration is that of its longest track
            return is_whole_matroska(file)
        length, rate = self.info.length or 0, self.info.frame_rate
        if self._frames_read >= 0.9 * length - 2:
            return True
        # The count includes frames that a recorder dropped or an editor trimmed, so the time has the last word.
        seconds = (file and mp4_seconds(file)) or length / rate
        return self._seconds_read >= 0.9 * seconds - 2 / rate


def open_file(path: Path, name: str) -> Video:
    return Video(cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG), name)


def open_camera(camera: int | str, name: str) -> Video:
    """By its number, or the path of its device."""
    return Video(cv2.VideoCapture(camera), name, "Check that it is plugged in, and that no other program is using it.")
