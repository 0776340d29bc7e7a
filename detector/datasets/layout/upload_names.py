"""Label Studio renames what is uploaded to it: `my photo.jpg` becomes `0a1b2c3d-my_photo.jpg`.

An export adds a second hash, as in `4e5f6a7b__0a1b2c3d-my_photo.jpg`, or keeps the escapes of a URL. The labels and
the images that a user puts together may come from any two of these stages.
"""

import re
from collections import defaultdict
from urllib.parse import unquote

_HASH = re.compile(r"[0-9a-f]{8}(?:-|__)")
_DROPPED_ON_UPLOAD = re.compile(r"[^-\w.]")


def are_two_uploads(first: str, second: str) -> bool:
    """Whether two paths that lead to one image have different hashes, and so may once have been two images."""
    hashes = [_HASH.match(re.split(r"[/\\]", path)[-1]) for path in (first, second)]
    return len({found[0] for found in hashes if found}) == 2


class UploadNames:
    """The images' stems, by the other names that they may go by. All are in lower case."""

    def __init__(self) -> None:
        self._by_own_name: dict[str, list[str]] = defaultdict(list)
        self._by_earlier_name: dict[str, list[str]] = defaultdict(list)
        self._waiting: list[str] = []  # Most datasets have no such names, and are spared the work.

    def add(self, stem: str) -> None:
        if _HASH.match(stem):
            self._index(stem)
        else:
            self._waiting.append(stem)

    def stem_for(self, name: str) -> str | None:
        """The one image that was renamed to this name, or from it."""
        own, *earlier = _stages(name)
        originals = [own, *earlier] if earlier or "%" in name else []
        while originals and self._waiting:
            self._index(self._waiting.pop())
        matches = [*map(self._by_own_name.get, originals), self._by_earlier_name.get(own)]
        stems = next(filter(None, matches), [])
        return stems[0] if len(stems) == 1 else None

    def _index(self, stem: str) -> None:
        own, *earlier = _stages(stem)
        self._by_own_name[own].append(stem)
        for name in earlier:
            self._by_earlier_name[name].append(stem)


def _stages(name: str) -> list[str]:
    """The name as an upload would spell it, and then without each of its hashes."""
    names = [unquote(name).casefold()]
    while found := _HASH.match(names[-1]):
        names.append(names[-1][found.end() :])
    names[-1] = re.split(r"[/\\]", names[-1])[-1]  # A folder's name may have been escaped into the file's.
    return [_DROPPED_ON_UPLOAD.sub("", each.replace(" ", "_")) for each in names]
