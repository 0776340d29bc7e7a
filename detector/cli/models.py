"""`detector models`"""

from collections.abc import Sequence

from detector.core.console import say, show_table
from detector.core.errors import InputError
from detector.zoo.catalogue import catalogue
from detector.zoo.download import on_disk


def show_models(words: Sequence[str]) -> None:
    if set(words) - {"-h", "--help"}:
        raise InputError("detector models takes no keys.")
    rows = [
        (
            *(model.name, model.image_size, model.coco_map, model.million_parameters, model.gflops, model.licence),
            "yes" if on_disk(model) else "no",
        )
        for model in catalogue()
    ]
    show_table(("Name", "Pixels", "COCO mAP", "M parameters", "GFLOPs", "Licence", "On disk"), rows)
    say("\nThe figures are the publishers' own. A name is downloaded when it is first used, as in:")
    say("  detector predict model=yolox-nano source=photo.jpg\n  detector train data=my-dataset weights=yolox-nano")
