"""What to say of a key that does not exist: it is misspelt, lies in a section, or is another program's."""

from collections.abc import Collection
from difflib import get_close_matches

from detector.core.errors import InputError

# Ultralytics' and other common names, and ours for the same. The first that the command has is advised.
OUR_NAMES = {
    "conf conf_thres threshold score": "confidence",
    "imgsz img img_size size": "image_size",
    "batch bs": "batch_size dynamic=true",
    "max_det": "max_detections",
    "iou_thres": "iou",
    "model": "weights",
    "weights checkpoint ckpt": "model",
    "data dataset input images image video": "source data",
    "source": "data",
    "project name save_dir output output_dir": "out",
    "cfg": "config",
    "lr lr0": "optimizer.learning_rate",
    "warmup_epochs": "optimizer.warmup",
    "device gpus": "trainer.accelerator",
    "amp": "trainer.precision",
    "time": "trainer.max_time",
    "cache": "cache_gb",
    "half fp16": "precision=fp16",
    "int8": "precision=int8",
    "quantize": "precision",
    "nms": "target=detections",
    "augment": "tta=true",
    "save": "draw",
    "save_txt": "labels=yolo",
    "save_json": "labels=coco",
    "tracker persist": "track=true",
    "single_cls": "rename_classes={a:object,b:object}",
    "fliplr": "augment.flip_lr",
    "flipud": "augment.flip_ud",
    "degrees": "augment.rotate",
    "translate": "augment.shift",
    "hsv_h": "augment.hue",
    "hsv_s": "augment.saturation",
    "hsv_v": "augment.brightness",
    "close_mosaic": "augment.calm",
}
# Those that need no key here, or that have none in this command.
REMARKS = {
    "device gpus": "A checkpoint runs on a GPU if there is one, and CUDA_VISIBLE_DEVICES chooses or hides it.",
    "half fp16 int8 quantize": "A model runs in the precision of its file, which `detector export precision=` sets.",
    "show": "No window is opened: the drawings are written to out=, and in Python `found.draw()` gives one.",
    "save": "Commands always write their results. In Python, call `found.save(path)`.",
    "save_json save_txt": "To save boxes, run `detector predict` with labels=coco or labels=yolo.",
    "save_crop": "In Python, `found.crops()` gives each object's pixels.",
    "stream": "In Python, `model.predict_stream(source)` gives the results one by one.",
    "simplify optimize": "Leave it out: every export is simplified.",
    "task mode": "Leave it out: the task is always detection, and the command comes first.",
    "exist_ok plots verbose val": "Leave it out: detector needs no such key.",
}


def advice_for(key: str, known: Collection[str]) -> str:
    """A sentence, or nothing. `known` holds the keys of sections too, with their dots."""
    name = key.lower().replace("-", "_")
    if ours := our_name(key, known):
        return f"Use {ours}{'' if '=' in ours else '='} instead."
    if remark := next((text for names, text in REMARKS.items() if name in names.split()), None):
        return remark
    last_parts = {each.rpartition(".")[2]: each for each in known} if "." not in name else {}
    spellings = last_parts | {each: each for each in known}
    nearest = get_close_matches(name, spellings, n=1, cutoff=0.7)
    return f"Did you mean '{spellings[nearest[0]]}'?" if nearest else ""


def our_name(key: str, known: Collection[str]) -> str | None:
    """Our key for another program's, with its value if that is settled."""
    name = key.lower().replace("-", "_")
    candidates = (each for names, ours in OUR_NAMES.items() if name in names.split() for each in ours.split())
    # Lightning's own arguments are not listed, but the section takes them all.
    return next((each for each in candidates if each.partition("=")[0].partition(".")[0] in known), None)


def unknown_key(key: str, known: Collection[str], where_listed: str, what: str = "key") -> InputError:
    return InputError(" ".join(filter(None, [f"Unknown {what} '{key}'.", advice_for(key, known), where_listed])))
