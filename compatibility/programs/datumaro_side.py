"""datumaro_side.py FOLDER FORMAT RESULT: each item's image, that image's size as Datumaro decodes it, and its boxes."""

import json
import sys
from pathlib import Path

import datumaro

folder, format_name, result = sys.argv[1:]
dataset = datumaro.Dataset.import_from(folder, format_name)
names = dataset.categories()[datumaro.AnnotationType.label]
items = [
    {
        "image": item.media.path,
        "size": item.media.data.shape[:2],
        "boxes": [[names[each.label].name, *each.points] for each in item.annotations],
    }
    for item in dataset
]
Path(result).write_text(json.dumps(items))
