"""A head's layers and its loss. One module per head, each naming its class HEAD."""

import sys

from detector.core.plugins import find_plugin
from detector.models.heads.head import Head


def find_head(name: str) -> type[Head]:
    return find_plugin(name, sys.modules[__name__], "HEAD", "detector.heads")
