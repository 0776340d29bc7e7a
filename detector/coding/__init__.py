"""Between a network's raw maps and boxes. One module per head, each naming its class CODER."""

import sys

from detector.coding.coder import Coder
from detector.core.card import ModelCard
from detector.core.errors import InputError
from detector.core.plugins import find_plugin


def build_coder(card: ModelCard) -> Coder:
    kind = find_plugin(card.coder, sys.modules[__name__], "CODER", "detector.coders")
    try:
        return kind(len(card.class_names), **card.constants)
    except (TypeError, ValueError) as error:
        raise InputError(f"The '{card.coder}' coder cannot use {card.constants}: {error}.") from None
