"""The image behind a result, held so that a long list of results does not fill the memory."""

import itertools
import threading
import weakref
from collections import OrderedDict
from functools import lru_cache
from pathlib import Path

import numpy as np

from detector.core.card import PixelRange
from detector.core.errors import InputError
from detector.core.images import read_image

MOST_HELD_BYTES = 512 * 2**20
ALWAYS_HELD = 8  # pictures, however large: a batch is predicted before its first result is used


class FilePicture:
    """An image file, which is decoded again when its pixels are wanted."""

    def __init__(self, path: Path, pixel_range: PixelRange | None = None) -> None:
        self._path, self._pixel_range = path.absolute(), pixel_range
        self._version = self._current_version()

    def pixels(self) -> np.ndarray:
        return _decoded(self)

    def decode(self) -> np.ndarray:
        if self._current_version() != self._version:
            raise InputError(f"{self._path} has changed or moved since these objects were found in it.")
        return read_image(self._path, self._pixel_range)

    def _current_version(self) -> tuple[int, int] | None:
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_mtime_ns, status.st_size


_decoded = lru_cache(maxsize=1)(FilePicture.decode)  # a loop over one result's boxes decodes once


class _Shelf:
    """The pixels of the results that are still in use. When it is full, the oldest are dropped."""

    def __init__(self) -> None:
        self._pixels: OrderedDict[int, np.ndarray] = OrderedDict()
        self._bytes = 0
        self._keys = itertools.count()
        self._lock = threading.RLock()  # the garbage collector may call `drop` in the middle of `put`

    def put(self, pixels: np.ndarray) -> int:
        with self._lock:
            key = next(self._keys)
            self._pixels[key] = pixels
            self._bytes += pixels.nbytes
            while self._bytes > MOST_HELD_BYTES and len(self._pixels) > ALWAYS_HELD:
                oldest = self._pixels.popitem(last=False)[1]
                self._bytes -= oldest.nbytes
        return key

    def get(self, key: int) -> np.ndarray | None:
        return self._pixels.get(key)

    def drop(self, key: int) -> None:
        with self._lock:
            if (pixels := self._pixels.pop(key, None)) is not None:
                self._bytes -= pixels.nbytes


_shelf = _Shelf()


class HeldPicture:
    """An array or a video's frame, which cannot be read again. It is not copied."""

    def __init__(self, pixels: np.ndarray | None) -> None:
        self._key = -1 if pixels is None else _shelf.put(pixels)
        weakref.finalize(self, _shelf.drop, self._key)

    def pixels(self) -> np.ndarray:
        if (pixels := _shelf.get(self._key)) is None:
            raise InputError(
                f"This result's image is gone: the results in memory keep only their newest {MOST_HELD_BYTES >> 20} MiB"
                " of frames. Keep `found.image` yourself as each result comes, and call `found.draw(image)`."
            )
        return pixels

    def __reduce__(self) -> tuple[type, tuple[np.ndarray | None]]:
        return HeldPicture, (_shelf.get(self._key),)


Picture = FilePicture | HeldPicture
