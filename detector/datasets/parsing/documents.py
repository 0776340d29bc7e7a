"""Label files as text, JSON, YAML or XML. Whatever goes wrong is an InputError that names the file."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError, TreeBuilder

import yaml
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser

from detector.core.errors import InputError, first_line

MAX_FILE_BYTES = 2_000_000_000
MAX_YAML_BYTES = 1_000_000  # PyYAML is slow
HEAD_BYTES = 4096
_LINE = "line number"  # No XML attribute can have this name.


def read_text(path: Path, limit: int | None = None) -> str:
    with _naming(path):
        return _read_bytes(path, limit or MAX_FILE_BYTES).decode("utf-8-sig")


def read_head(path: Path) -> str:
    """Enough of a file to tell its format, even if it will then be refused for its encoding."""
    try:
        with path.open("rb") as file:
            return file.read(HEAD_BYTES).decode("utf-8-sig", "ignore").replace("\0", "")
    except OSError:
        return ""


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, stripped, with their numbers."""
    return ((place, line) for place, raw in enumerate(text.splitlines(), 1) if (line := raw.strip()))


def numbered_rows(text: str, split: Callable[[str], list[str]] = str.split) -> Iterator[tuple[int, list[str]]]:
    """The fields of each line that is neither blank nor a comment."""
    return ((place, split(line)) for place, line in numbered_lines(text) if line[0] != "#")


def read_json(path: Path, object_hook: Callable[[dict], Any] | None = None) -> Any:
    with _naming(path):
        return json.loads(read_text(path), object_hook=object_hook)


def read_yaml(path: Path) -> Any:
    """Every scalar stays a string, so the class names `no` and `007` survive."""
    with _naming(path):
        return yaml.load(read_text(path, MAX_YAML_BYTES), yaml.BaseLoader)


def read_xml(path: Path) -> Element:
    """The root element. Tags are in lower case, without namespaces, and `line_of` knows their lines."""

    class Builder(TreeBuilder):
        def start(self, tag: str, attributes: dict[str, str]) -> Element:
            line = str(parser.parser.CurrentLineNumber)
            return super().start(tag.rpartition("}")[2].lower(), attributes | {_LINE: line})

    parser = DefusedXMLParser(target=Builder())
    with _naming(path):
        parser.feed(_read_bytes(path, MAX_FILE_BYTES))
        return parser.close()


def line_of(element: Element) -> int:
    return int(element.attrib[_LINE])


def _read_bytes(path: Path, limit: int) -> bytes:
    if (length := path.stat().st_size) > limit:
        raise InputError(f"{path}: its {length:,} bytes are over the limit of {limit:,}.")
    return path.read_bytes()


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None
    except DefusedXmlException:
        raise InputError(f"{path} declares XML entities, which are not allowed. Remove them.") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be a label file.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line}: not valid YAML: {error.problem}.") from None
    except (ValueError, LookupError, ParseError, yaml.YAMLError) as error:
        raise InputError(f"{path} is not valid {path.suffix[1:].upper()}: {first_line(error)}.") from None
