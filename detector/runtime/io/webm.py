"""Writing a video that browsers play: VP8 in WebM, with each frame at its own time.

A lossy WebP image is a VP8 key frame, so Pillow is the encoder. It takes under half the time of OpenCV's VP8 writer,
which also knows only constant rates. The elements are those of RFC 9559.
"""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from detector.core.card import Size
from detector.core.growing import GrowingFile, growing_file
from detector.core.outputs import Outputs
from detector.core.placement import scaled

QUALITY = 60
LONGEST_SIDE = 16383  # VP8's limit
MOST_CUES = 4096  # the points that a player can seek to at once

EBML, DOC_TYPE, DOC_TYPE_VERSION, DOC_TYPE_READ_VERSION = 0x1A45DFA3, 0x4282, 0x4287, 0x4285
SEGMENT, VOID, SEEK_HEAD, SEEK, SEEK_ID, SEEK_POSITION = 0x18538067, 0xEC, 0x114D9B74, 0x4DBB, 0x53AB, 0x53AC
INFO, TIMESTAMP_SCALE, DURATION, MUXING_APP, WRITING_APP = 0x1549A966, 0x2AD7B1, 0x4489, 0x4D80, 0x5741
TRACKS, TRACK_ENTRY, TRACK_NUMBER, TRACK_UID, TRACK_TYPE, CODEC_ID = 0x1654AE6B, 0xAE, 0xD7, 0x73C5, 0x83, 0x86
DEFAULT_DURATION, VIDEO, PIXEL_WIDTH, PIXEL_HEIGHT = 0x23E383, 0xE0, 0xB0, 0xBA
COLOUR, MATRIX_COEFFICIENTS, RANGE = 0x55B0, 0x55B1, 0x55B9
CLUSTER, TIMESTAMP, SIMPLE_BLOCK = 0x1F43B675, 0xE7, 0xA3
CUES, CUE_POINT, CUE_TIME = 0x1C53BB6B, 0xBB, 0xB3
CUE_TRACK_POSITIONS, CUE_TRACK, CUE_CLUSTER_POSITION = 0xB7, 0xF7, 0xF1

UNKNOWN_SIZE = (1 << 56) - 1
BT_601, BROADCAST_RANGE = 6, 1  # WebP's colours
KEY_FRAME_OF_TRACK_1 = b"\x81\x00\x00\x80"  # at the time of its cluster


def video_size(frame: Size) -> Size:
    return frame if max(frame) <= LONGEST_SIDE else scaled(frame, LONGEST_SIDE / max(frame))


def encode_frame(rgb: np.ndarray, size: Size) -> bytes:
    """Frames do not depend on each other, so any thread may encode any of them."""
    from PIL import Image, WebPImagePlugin  # noqa: F401 - or Pillow would import every format to find this one

    if rgb.shape[:2] != size:  # a camera may come back with another resolution
        rgb = cv2.resize(rgb, size[::-1], interpolation=cv2.INTER_AREA)
    webp = io.BytesIO()
    Image.fromarray(rgb).save(webp, "WEBP", quality=QUALITY, method=0)
    (length,) = struct.unpack_from("<I", webp.getbuffer(), 16)  # of the file's only chunk
    return webp.getvalue()[20 : 20 + length]


class WebmWriter:
    def __init__(self, file: GrowingFile, size: Size, frame_rate: float | None) -> None:
        self._file, self._size, self._frame_rate = file, size, frame_rate
        self._time, self._duration = -1, 0.0  # in milliseconds, as all times here
        self._cues: list[tuple[int, int]] = []
        self._cue_interval = 1000
        self._segment_start = len(_file_start(UNKNOWN_SIZE))
        file.append(self._header())

    @property
    def length(self) -> int:
        return self._file.length

    def add(self, frame: bytes, seconds: float) -> None:
        previous, self._time = self._time, max(round(1000 * seconds), self._time + 1)
        self._duration = self._time + (1000 / self._frame_rate if self._frame_rate else self._time - previous)
        if not self._cues or self._time >= self._cues[-1][0] + self._cue_interval:
            if len(self._cues) == MOST_CUES:
                self._cues, self._cue_interval = self._cues[::2], 2 * self._cue_interval
            self._cues.append((self._time, self._file.length - self._segment_start))
        cluster = _element(CLUSTER, _number(TIMESTAMP, self._time), _element(SIMPLE_BLOCK, KEY_FRAME_OF_TRACK_1, frame))
        if self._file.append(cluster):
            self._file.overwrite(0, self._header())

    def finish(self) -> None:
        """A file that never gets here still plays, and only seeks more slowly."""
        position, points = self._file.length - self._segment_start, []
        for time, cluster in self._cues:
            track = _element(CUE_TRACK_POSITIONS, _number(CUE_TRACK, 1), _number(CUE_CLUSTER_POSITION, cluster))
            points.append(_element(CUE_POINT, _number(CUE_TIME, time), track))
        self._file.append(_element(CUES, *points))
        self._file.flush()
        self._file.overwrite(0, self._header(position))

    def _header(self, cues_position: int | None = None) -> bytes:
        """It has the same length whatever it says."""
        seek = _element(SEEK, _element(SEEK_ID, CUES.to_bytes(4)), _number(SEEK_POSITION, cues_position or 0))
        seek_head = _element(SEEK_HEAD, seek) if cues_position else _element(VOID, bytes(len(seek) + 3))
        info = _element(
            INFO,
            _number(TIMESTAMP_SCALE, 1_000_000),
            _element(DURATION, struct.pack(">d", self._duration)),
            _element(MUXING_APP, b"detector"),
            _element(WRITING_APP, b"detector"),
        )
        colour = _element(COLOUR, _number(MATRIX_COEFFICIENTS, BT_601), _number(RANGE, BROADCAST_RANGE))
        track = _element(
            TRACK_ENTRY,
            *(_number(field, 1) for field in (TRACK_NUMBER, TRACK_UID, TRACK_TYPE)),
            _element(CODEC_ID, b"V_VP8"),
            _number(DEFAULT_DURATION, round(1e9 / self._frame_rate)) if self._frame_rate else b"",
            _element(VIDEO, _number(PIXEL_WIDTH, self._size[1]), _number(PIXEL_HEIGHT, self._size[0]), colour),
        )
        segment_size = self._file.length - self._segment_start if cues_position else UNKNOWN_SIZE
        return _file_start(segment_size) + seek_head + info + _element(TRACKS, track)


@contextmanager
def webm_writer(outputs: Outputs, path: Path, size: Size, frame_rate: float | None) -> Iterator[WebmWriter]:
    """`frame_rate` is the nominal one, if there is any. Each frame is shown at the time that it is given."""
    with growing_file(outputs, path) as file:
        writer = WebmWriter(file, size, frame_rate)
        yield writer
        writer.finish()


def _file_start(segment_size: int) -> bytes:
    versions = _number(DOC_TYPE_VERSION, 4), _number(DOC_TYPE_READ_VERSION, 2)
    return _element(EBML, _element(DOC_TYPE, b"webm"), *versions) + _head(SEGMENT, segment_size)


def _element(name: int, *content: bytes) -> bytes:
    return b"".join([_head(name, sum(map(len, content))), *content])


def _head(name: int, size: int) -> bytes:
    return name.to_bytes((name.bit_length() + 7) // 8) + (1 << 56 | size).to_bytes(8)


def _number(name: int, value: int) -> bytes:
    return _element(name, value.to_bytes(8))
