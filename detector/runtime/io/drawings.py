"""Drawn images and videos, made on other threads while the model goes on."""

import shutil
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from detector.core.card import Size
from detector.core.console import warn
from detector.core.images import WRITABLE_SUFFIXES, encode_image
from detector.core.outputs import Outputs
from detector.runtime.io.sources import Source
from detector.runtime.io.streaming import Clip, Result
from detector.runtime.io.webm import WebmWriter, encode_frame, video_size, webm_writer

THREADS = 2


def drawn_path(folder: Path, source: Source) -> Path:
    if source.is_video:
        return folder / f"{source.stem}.webm"
    is_writable = source.name.suffix.lower() in WRITABLE_SUFFIXES
    return folder / (source.name if is_writable else f"{source.name}.jpg")


class Drawings:
    """Those of one clip. Closing writes what is still on its way."""

    def __init__(self, outputs: Outputs, clip: Clip, font: str) -> None:
        self._outputs, self._clip, self._font = outputs, clip, font
        self._files = ExitStack()
        self._pool = self._files.enter_context(ThreadPoolExecutor(THREADS))
        self._pending: deque[tuple[Future[bytes], Callable[[bytes], None]]] = deque()
        self._video: tuple[WebmWriter, Size] | None = None
        self._has_room = True

    def add(self, result: Result) -> None:
        path = drawn_path(self._outputs.folder, result.source)
        if not self._still_has_room(path):
            return
        if self._clip.info:
            assert result.found.time is not None
            if not self._video:
                size, info = video_size(result.frame.size), self._clip.info
                writer = webm_writer(self._outputs, path, size, None if info.is_live else info.frame_rate)
                self._video = self._files.enter_context(writer), size
            encode = partial(encode_frame, size=self._video[1])
            write = partial(self._video[0].add, seconds=result.found.time)
        else:
            encode, write = partial(encode_image, path), partial(self._outputs.write_bytes, path)
        is_reduced = result.frame.pixels.shape[:2] != result.frame.size
        pixels = None if is_reduced else result.frame.pixels
        self._pending.append((self._pool.submit(lambda: encode(result.found.draw(pixels, self._font))), write))
        self._write_until(THREADS)

    def close(self) -> None:
        with self._files:
            self._write_until(0)

    def _still_has_room(self, path: Path) -> bool:
        """A camera has no end, so its video would fill the disk, and that would end the detections too."""
        if self._has_room and self._video and self._clip.info and self._clip.info.is_live:
            self._has_room = self._video[0].length < shutil.disk_usage(self._outputs.folder).free
            if not self._has_room:
                warn(f"{path} ends here, since it has taken half of the disk's free space. Detection goes on.")
        return self._has_room

    def _write_until(self, most_pending: int) -> None:
        while self._pending and (len(self._pending) > most_pending or self._pending[0][0].done()):
            encoded, write = self._pending.popleft()
            write(encoded.result())
