"""What `source=` names: image files, videos, a URL or a camera."""

import glob
import os
import re
import shutil
import tempfile
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from detector.core.console import say
from detector.core.errors import InputError
from detector.core.images import IMAGE_SUFFIXES, read_header, walk
from detector.core.ledger import OWN_FOLDER, Ledger
from detector.core.urls import HIDDEN, is_url
from detector.datasets.generated import BUILTIN, builtin_dataset
from detector.runtime.io.addresses import WEB_SCHEMES, Address, Remote
from detector.runtime.io.containers import is_transport_stream
from detector.runtime.io.video import open_file
from detector.runtime.options import StreamOptions

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".f4v", ".lrv", ".ismv", ".mj2", ".mkv", ".webm", ".avi", ".divx"}
    | {".ts", ".m2t", ".m2ts", ".mts", ".tod", ".mpg", ".mpeg", ".mpe", ".vob", ".m1v", ".m2v", ".mpv", ".wtv"}
    | {".flv", ".wmv", ".asf", ".ogv", ".ogm", ".mxf", ".gxf", ".dv", ".rm", ".rmvb", ".nut", ".dav", ".amv"}
    | {".h264", ".264", ".h265", ".265", ".hevc", ".h263", ".mjpeg", ".mjpg", ".ivf", ".obu", ".y4m"}
)
MOST_KINDS, MOST_NAMED = 20, 8  # of the files that are left out: suffixes, and names for each


@dataclass(frozen=True)
class Source:
    path: Path
    name: Path  # unique among the sources; results are written under it
    is_video: bool = False
    camera: int | str | None = None  # a number, or a device
    url: str | None = None  # as it may be shown. Unless the source is `remote`, the path is its download
    remote: Remote | None = None
    has_namesake: bool = False  # another video's name differs only in its suffix

    @property
    def stem(self) -> Path:
        """What a video's own outputs are named after."""
        return self.name if self.has_namesake else self.name.with_suffix("")

    def __str__(self) -> str:
        return self.url or str(self.path)

    def explain(self, error: InputError) -> str:
        """An error's message, made to name this source and not its download."""
        message = str(error).replace(str(self.path), str(self)) if self.url and not self.remote else str(error)
        return message if str(self) in message else f"{self}: {message}"


def sources_of(source: object, options: StreamOptions | None = None) -> tuple[list[Source], list[Path]]:
    """The images and videos, and the files beside them that are left out, which it names to the user."""
    text, options = str(source), options or StreamOptions()
    left_out: list[Path] = []
    if is_url(text) and not os.path.lexists(text):
        sources = [_at_url(Address.parse(text), options.timeout_seconds)]
    else:
        is_builtin = text == BUILTIN and not Path(BUILTIN).exists()
        sources, left_out = find_sources(str(builtin_dataset() / "images" / "val") if is_builtin else text)
    if options.timeout is not None and not sources[0].url:
        raise InputError("timeout= has no effect unless source= is a URL. Leave it out.")
    if options.reconnect is not None and not sources[0].remote and sources[0].camera is None:
        raise InputError("reconnect= has no effect unless source= is a stream or a camera. Leave it out.")
    if left_out:
        say(describe_left_out(left_out))
    return sources, left_out


def find_sources(text: str) -> tuple[list[Source], list[Path]]:
    """Those on this machine. Our own unchanged outputs are neither sources nor left out."""
    path = Path(os.path.expanduser(text))  # noqa: PTH111 - Path's own fails on a name such as ~draft
    if path.is_file():
        return [Source(path, Path(path.name), _holds_video(path))], []
    if path.is_fifo():
        return [Source(path, Path(path.name), is_video=True)], []
    if path.is_char_device():
        return [Source(path, Path(f"{path.name}.mp4"), is_video=True, camera=str(path))], []
    if path.is_dir():
        root, files = path, [folder / name for folder, names in walk(path) for name in names]
    elif text.isdecimal() and len(text) < 5:
        return [Source(Path(f"camera {text}"), Path(f"camera-{text}.mp4"), is_video=True, camera=int(text))], []
    else:
        matches = {Path(os.path.abspath(match)) for match in glob.glob(str(path), recursive=True)}  # noqa: PTH100, PTH207
        if not matches:
            raise InputError(_missing(text))
        files = _without_our_outputs([match for match in matches if not match.is_dir()])
        root = Path(os.path.commonpath({file.parent for file in files or matches}))
    sources, left_out = [], []
    for file in sorted(files):
        if (is_video := _is_video_file(file)) or file.suffix.lower() in IMAGE_SUFFIXES:
            sources.append(Source(file, file.relative_to(root), is_video))
        else:
            left_out.append(file.relative_to(root))
    if not sources:
        problem = f"The source {text} holds no images or videos, apart from any that detector itself wrote."
        raise InputError(f"{problem}\n{describe_left_out(left_out)}" if left_out else problem)
    stems = Counter(source.stem for source in sources if source.is_video)
    return [replace(each, has_namesake=stems[each.stem] > 1) if each.is_video else each for each in sources], left_out


def one_image(image: str | os.PathLike[str]) -> Source:
    """For `predict` in Python: an image file, or an image's URL."""
    if is_url(text := os.fspath(image)) and not os.path.lexists(text):
        source = _at_url(Address.parse(text), StreamOptions().timeout_seconds)
    else:
        path = image if isinstance(image, Path) else Path(text)
        source = Source(path, path, _is_video_file(path) or path.is_char_device())
    if source.is_video:
        raise InputError(f"{source} is a video, and not an image. Loop over its frames with model.predict_stream(...).")
    return source


def _is_video_file(path: Path) -> bool:
    """By its name, except that a .ts file may be TypeScript."""
    suffix = path.suffix.lower()
    return suffix in VIDEO_SUFFIXES and (suffix != ".ts" or not path.is_file() or is_transport_stream(path))


def _holds_video(file: Path) -> bool:
    """For a file that is named by itself: where the suffix says nothing, the decoder is asked."""
    if file.suffix.lower() in IMAGE_SUFFIXES | VIDEO_SUFFIXES:
        return file.suffix.lower() in VIDEO_SUFFIXES
    return not _succeeds(lambda: read_header(file)) and _succeeds(lambda: open_file(file, file.name).close())


def _succeeds(reading: Callable[[], object]) -> bool:
    try:
        reading()
    except InputError:
        return False
    return True


def _at_url(address: Address, timeout: float) -> Source:
    name = address.file_name(VIDEO_SUFFIXES, ".webm")
    if address.scheme not in WEB_SCHEMES:
        return Source(name, name, is_video=True, url=str(address), remote=Remote(address))
    from detector.runtime.io.web import fetch  # urllib is slow to import

    with ExitStack() as cleanup:
        folder = Path(tempfile.mkdtemp(prefix="detector-"))
        cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        file = folder / address.file_name(IMAGE_SUFFIXES | VIDEO_SUFFIXES, "").name
        if remote := fetch(address, file, timeout):
            return Source(name, name, is_video=True, url=str(address), remote=remote)
        is_video = _holds_video(file)
        name = name if is_video else address.file_name(IMAGE_SUFFIXES, ".jpg")
        source = Source(file, name, is_video, url=str(address))
        weakref.finalize(source, cleanup.pop_all().close)  # the download lasts as long as its source
        return source


def _missing(text: str) -> str:
    if re.search(r":.*@|\?.*=", text):  # a mistyped URL
        return f"The source {HIDDEN} does not exist. If it is a URL, start it with its scheme, such as rtsp or https."
    return f"The source {text} does not exist, and matches no file."


def describe_left_out(files: Sequence[Path]) -> str:
    by_suffix: dict[str, list[str]] = {}
    for file in files:
        by_suffix.setdefault(file.suffix.lower(), []).append(str(file))
    lines = [", ".join(_first(names, MOST_NAMED)) for names in by_suffix.values()]
    return "\n  ".join(["Left out, as not images or videos that detector reads:", *_first(lines, MOST_KINDS)])


def _first(items: list[str], count: int) -> list[str]:
    return items if len(items) <= count else [*items[:count], f"and {len(items) - count:,} more"]


def _without_our_outputs(files: list[Path]) -> list[Path]:
    folders = {above for parent in {file.parent for file in files} for above in (parent, *parent.parents)}
    ledgers = {folder: Ledger(folder) for folder in folders if (folder / OWN_FOLDER).is_dir()}
    return [
        file
        for file in files
        if not any(ledgers[above].vouches_for(file, trust_times=True) for above in file.parents if above in ledgers)
    ]
