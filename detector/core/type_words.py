"""The values that a key takes, in words, from its type."""

from collections.abc import Iterator, Sequence

from msgspec import inspect


def accepted_values(kind: object, path: Sequence[str]) -> str | None:
    """For the field at this path in a dataclass. None if there is no such field, or it has no short description."""
    types = _alternatives(inspect.type_info(kind))
    for name in path:
        fields = (field for each in types if isinstance(each, inspect.DataclassType) for field in each.fields)
        types = [each for field in fields if field.encode_name == name for each in _alternatives(field.type)]
    return _either([words for each in types for words in _words(each)]) or None


def _alternatives(kind: inspect.Type) -> list[inspect.Type]:
    return list(kind.types) if isinstance(kind, inspect.UnionType) else [kind]


def _words(kind: inspect.Type) -> Iterator[str]:
    match kind:
        case inspect.BoolType():
            yield from ("true", "false")
        case inspect.IntType() | inspect.FloatType():
            yield ("a whole number" if isinstance(kind, inspect.IntType) else "a number") + _bounds(kind)
        case inspect.LiteralType():
            yield from map(str, kind.values)
        case inspect.StrType():
            yield "text"
        case inspect.CustomType() if kind.cls.__name__ == "Path":
            yield "a path"
        case inspect.VarTupleType() | inspect.ListType() if items := _all_words(kind.item_type):
            count = f" of {kind.min_length}" if kind.min_length and kind.min_length == kind.max_length else ""
            yield f"a list{count} written [A,B], where each is {items}"
        case inspect.DictType() if items := _all_words(kind.value_type):
            yield f"pairs written {{NAME:VALUE}}, where each value is {items}"


def _all_words(kind: inspect.Type) -> str:
    return _either([words for each in _alternatives(kind) for words in _words(each)])


def _bounds(kind: inspect.IntType | inspect.FloatType) -> str:
    if kind.ge is not None and kind.le is not None:
        return f" from {kind.ge:g} to {kind.le:g}"
    limits = {"of {:g} or more": kind.ge, "above {:g}": kind.gt, "up to {:g}": kind.le, "below {:g}": kind.lt}
    words = " and ".join(text.format(limit) for text, limit in limits.items() if limit is not None)
    return words and f" {words}"


def _either(options: Sequence[str]) -> str:
    last = ", or " if any(" " in each for each in options) else " or "
    return last.join(filter(None, [", ".join(options[:-1]), *options[-1:]]))
