"""label_studio_side.py FOLDER EXPORT: validate the tasks, accept their predictions, and convert them to COCO."""

import json
import sys
from pathlib import Path

from label_studio_sdk.converter import Converter
from label_studio_sdk.label_interface import LabelInterface

folder, export = map(Path, sys.argv[1:])
config, tasks = (folder / "label_config.xml").read_text("utf-8"), json.loads((folder / "tasks.json").read_text())
interface = LabelInterface(config)
interface.validate()
for number, task in enumerate(tasks, 1):
    (prediction,) = task["predictions"]
    assert interface.validate_task({"data": task["data"]}), task["data"]
    assert not (errors := interface.validate_prediction(prediction, return_errors=True)), errors
    task |= {"id": number, "annotations": [{"id": number, "result": prediction["result"]}]}

export.mkdir()
(export / "accepted.json").write_text(json.dumps(tasks))
converter = Converter(config, project_dir=None, download_resources=False)
converter.convert_to_coco(str(export / "accepted.json"), str(export), is_dir=False)
