"""URLs, which may hold a password or a token, and the form in which one may be shown."""

import re

HIDDEN = "***"
SCHEME = r"[a-zA-Z][a-zA-Z0-9+]+:/+"  # a Path has turned two slashes into one. A drive has only one letter
_HOST = re.compile(r"(\[[0-9a-fA-F:.%\w]+\]|[\w.-]*)(:\d*)?")


def is_url(text: object) -> bool:
    return isinstance(text, str) and re.match(SCHEME, text.lstrip("'\" ")) is not None


def is_host(text: str) -> bool:
    """A name or an address, with or without a port."""
    return _HOST.fullmatch(text) is not None


def shown(text: str) -> str:
    """A URL without its user, password and query, or any other text as it is.

    People paste passwords that hold @, /, ? and #, so whatever could be part of one is hidden too.
    """
    if not is_url(text):
        return text
    scheme, rest = re.split(r"(?<=:)/+", text.strip("'\" "), maxsplit=1)
    before, at, rest = rest.rpartition("@")
    if "?" in before or "=" in before or not is_host(re.split(r"[/?#]", rest)[0]):
        return f"{scheme}//{HIDDEN}"  # the @ may lie in a token, or the shell cut the URL inside its password
    rest = re.sub(r"(?s)(?<=/)[^/?#]*=.*|(?<=[?#]).+", HIDDEN, rest, count=1)  # some cameras take /user=a&password=b
    return f"{scheme}//{HIDDEN + at if at else ''}{rest}"


def without_secrets(message: str) -> str:
    """A message with each URL in it as it may be shown."""
    url = r"\b(?:[a-zA-Z][a-zA-Z0-9+]+://|(?i:rtsps?|rtmps?|https?):/)\S*[^\s.,:;'\")]"
    return re.sub(url, lambda match: shown(match[0]), message)
