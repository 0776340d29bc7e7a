"""Writing a long JSON array."""

import json
from typing import IO


class JsonItems:
    """The inside of a JSON array, an item to a line, so that memory does not grow with it."""

    def __init__(self, file: IO[str]) -> None:
        self._file, self.count = file, 0

    def add(self, item: object) -> None:
        self._file.write((",\n" if self.count else "\n") + json.dumps(item))
        self.count += 1
