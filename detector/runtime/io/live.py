"""A camera that is read all the time, so that whoever asks gets its newest frame."""

import atexit
import threading
import time
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from dataclasses import replace

from detector.runtime.io.video import Video, VideoError, VideoFrame, VideoInfo

RETRY_SECONDS = 1.0
WAIT_SECONDS = 0.2
SETTLING_SECONDS = 0.1  # a new connection first gives the frames that piled up while it was opened

# What reading a video gives: first its info, then frames and any warnings. None says that nothing has come for a
# moment, so that the reader can stop.
Event = VideoInfo | VideoFrame | str | None


def live_events(
    video: Video, reopen: Callable[[], Video], reconnect: float | None, is_playlist: bool = False
) -> Generator[Event, None, None]:
    """Frames are numbered and timed as they arrive, so those that are passed over leave gaps in both.

    Args:
        video: The first connection, which this closes.
        reopen: Makes another.
        reconnect: The seconds for which a lost camera is tried again. None is for ever.
        is_playlist: The source sends seconds of video at once, so each frame is held back until its time.
    """
    with closing(_Reader(video, reopen, reconnect, is_playlist)) as reader:
        yield replace(video.info, length=None, is_live=True)
        while True:
            try:
                yield reader.take()
            except EOFError:
                return


class _Reader:
    def __init__(self, video: Video, reopen: Callable[[], Video], reconnect: float | None, is_playlist: bool) -> None:
        self._reopen, self._reconnect, self._is_playlist, self._name = reopen, reconnect, is_playlist, video.name
        self._changed, self._closed = threading.Condition(), threading.Event()
        self._newest: VideoFrame | None = None
        self._warnings: deque[str] = deque(maxlen=8)
        self._end: BaseException | None = None
        self._count, self._connected_at = 0, time.monotonic()
        self._first: VideoFrame | None = None
        self._lost_at: float | None = None
        self._thread = threading.Thread(target=self._run, args=(video,), name="detector-camera", daemon=True)
        self._thread.start()
        atexit.register(self.close)  # Python may abort if it ends while a thread is inside OpenCV

    def take(self) -> Event:
        with self._changed:
            self._changed.wait_for(lambda: self._warnings or self._newest or self._end, WAIT_SECONDS)
            if self._warnings:
                return self._warnings.popleft()
            self._changed.wait_for(lambda: self._end, self._connected_at + SETTLING_SECONDS - time.monotonic())
            frame, self._newest = self._newest, None
            if not frame:
                if self._end:
                    raise self._end
                return None
        first = self._first = self._first or frame
        return VideoFrame(frame.pixels, frame.number - first.number, round(frame.time - first.time, 6))

    def close(self) -> None:
        atexit.unregister(self.close)
        self._closed.set()
        self._thread.join()

    def _run(self, video: Video | None) -> None:
        end: BaseException = EOFError()
        try:
            while video:
                with closing(video):
                    self._read(video)
                video = self._reconnected()
        except BaseException as error:  # it is raised again in the thread that takes the frames
            end = error
        with self._changed:
            self._end = end
            self._changed.notify()

    def _read(self, video: Video) -> None:
        self._connected_at = time.monotonic()
        for frame in video:
            if self._closed.wait(self._connected_at + frame.time - time.monotonic() if self._is_playlist else 0):
                return
            now = time.monotonic()
            with self._changed:
                if self._lost_at is not None:
                    self._warnings.append(f"{self._name} is back, after {now - self._lost_at:.0f} s.")
                self._newest, self._lost_at = VideoFrame(frame.pixels, self._count, now), None
                self._count += 1
                self._changed.notify()

    def _reconnected(self) -> Video | None:
        """None once there is no more to read."""
        if self._closed.is_set():
            return None
        if not self._count:
            raise VideoError(f"{self._name} opens, but sends no frame that can be decoded.")
        if self._lost_at is None:
            self._lost_at = time.monotonic()
            if self._reconnect != 0:
                self._warnings.append(f"{self._name} has stopped sending. Trying to reconnect.")
        while self._reconnect is None or time.monotonic() - self._lost_at < self._reconnect:
            if self._closed.wait(RETRY_SECONDS):
                return None
            with suppress(VideoError):
                video = self._reopen()
                if not (self._is_playlist and video.info.length):
                    return video
                video.close()  # the broadcast is over, and this is its recording
                return None
        raise VideoError(f"{self._name} was lost, and did not come back within reconnect={self._reconnect:g} seconds.")
