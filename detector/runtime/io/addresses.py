"""A source's URL, taken apart so that its secrets go to the server alone."""

import re
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Self
from urllib.parse import quote, unquote

from detector.core.errors import InputError
from detector.core.urls import is_host, shown

WEB_SCHEMES = ("http", "https")
SCHEMES = ("rtsp", "rtsps", *WEB_SCHEMES, "rtmp", "rtmps", "rtp", "tcp", "udp")
PRINTABLE = "".join(map(chr, range(33, 127)))
ENCODING_ADVICE = "In a password, write @ as %40, / as %2F, ? as %3F and # as %23, and put the URL in quotes."


@dataclass(frozen=True)
class Address:
    """As text, and in its repr, it shows no secret."""

    shown: str
    scheme: str
    host: str = field(repr=False)
    target: str = field(repr=False)  # the path and the query
    login: tuple[str, str] | None = field(repr=False)

    @classmethod
    def parse(cls, text: str) -> Self:
        scheme, rest = re.split(r":/+", text.strip(), maxsplit=1)
        if scheme.lower() not in SCHEMES:
            raise InputError(f"source= cannot read {shown(text)}. A URL starts with one of {', '.join(SCHEMES)}.")
        authority = re.split(r"[/?#]", rest)[0]
        login, _, host = authority.rpartition("@")
        if login and "@" in rest[len(authority) :]:
            raise InputError(f"Cannot tell where the password ends in {shown(text)}. {ENCODING_ADVICE}")
        if not is_host(host):  # a password with a / in it
            login, _, rest = rest.rpartition("@")
            authority = host = re.split(r"[/?#]", rest)[0]
        if not host or not is_host(host):
            raise InputError(f"{shown(text)} names no valid host and port. {ENCODING_ADVICE}")
        target = quote(rest[len(authority) :].partition("#")[0], PRINTABLE, errors="surrogateescape")
        user, _, password = map(unquote, login.partition(":"))
        return cls(shown(text), scheme.lower(), host, target, (user, password) if login else None)

    def __str__(self) -> str:
        return self.shown

    @property
    def without_login(self) -> str:
        return f"{self.scheme}://{self.host}{self.target}"

    @property
    def with_login(self) -> str:
        login = ":".join(quote(part, safe="") for part in self.login) + "@" if self.login else ""
        return f"{self.scheme}://{login}{self.host}{self.target}"

    def file_name(self, suffixes: frozenset[str], default_suffix: str) -> Path:
        """The name of the file that it points to or, failing that, of its host. Only what may be shown goes into it."""
        host, _, path = self.shown.partition("//")[2].rpartition("@")[2].partition("/")
        file = PurePosixPath(unquote(re.split(r"[?#]", path)[0]))
        stem, suffix = (file.stem, file.suffix) if file.suffix.lower() in suffixes else (host, default_suffix)
        return Path((re.sub(r"[^\w.-]+", "-", stem).strip(".-")[:60] or "stream") + suffix)


@dataclass(frozen=True)
class Remote:
    """A video that the decoder reads from its server."""

    address: Address
    is_live: bool | None = None  # None: unless the decoder finds a duration
    is_playlist: bool = False
