"""Small datasets on disk, in each format, written without any of the product's code."""

import io
import json
from functools import cache
from xml.sax.saxutils import escape, quoteattr

import numpy as np
from PIL import Image

HEIGHT, WIDTH = 80, 100
ROW = "0 0.3 0.5 0.4 0.5\n"  # the corners below, in YOLO's form
CORNERS = [10, 20, 50, 60]


@cache
def jpeg(height=HEIGHT, width=WIDTH, shade=0, orientation=1):
    exif = Image.Exif()
    exif[0x0112] = orientation
    encoded = io.BytesIO()
    Image.fromarray(np.full((height, width), shade, np.uint8)).save(encoded, "JPEG", exif=exif)
    return encoded.getvalue()


def write_tree(root, files):
    """Content is bytes, text, something for JSON, or None for a plain image."""
    for name, content in files.items():
        if isinstance(content, dict | list):
            content = json.dumps(content, indent=1, ensure_ascii=False)
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content or jpeg())
    return root


def objects_in(dataset):
    """{split: {image's stem: [(class name, corners)]}}, with "ignore" before an ignore region's name."""
    names = (*dataset.class_names, "all")
    return {
        split: {
            sample.path.stem: [
                ("ignore " * bool(ignored) + names[class_id], box.astype(float).round(2).tolist())
                for class_id, box, ignored in zip(sample.class_ids, sample.boxes, sample.ignored, strict=True)
            ]
            for sample in samples
        }
        for split, samples in dataset.splits.items()
    }


def images_in(dataset):
    return {
        split: [sample.path.relative_to(dataset.root).as_posix() for sample in samples]
        for split, samples in dataset.splits.items()
    }


def notes_of(dataset):
    return "\n".join(dataset.notes)


def bndbox(corners):
    x1, y1, x2, y2 = corners
    return f"<bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox>"


def voc_xml(objects=(("cat", CORNERS),), height=HEIGHT, width=WIDTH, filename="", extra=""):
    elements = "".join(f"<object><name>{escape(name)}</name>{extra}{bndbox(box)}</object>\n" for name, box in objects)
    size = f"<size><width>{width}</width><height>{height}</height></size>"
    return f"<annotation><filename>{filename}</filename>{size}\n{elements}</annotation>"


def kitti_text(objects=(("Car", CORNERS),)):
    return "".join(f"{name} 0 0 0 {' '.join(map(str, box))} 0 0 0 0 0 0 0\n" for name, box in objects)


def visdrone_text(objects):
    """Every object is a car."""
    return "".join(f"{x1},{y1},{x2 - x1},{y2 - y1},1,4,0,0\n" for _, (x1, y1, x2, y2) in objects)


def labelme_json(objects=(("cat", CORNERS),)):
    shapes = [{"label": name, "shape_type": "rectangle", "points": [box[:2], box[2:]]} for name, box in objects]
    return {"shapes": shapes, "imageHeight": HEIGHT, "imageWidth": WIDTH}


def yolo_text(objects, names):
    return "".join(
        f"{names.index(name)} {(x1 + x2) / 2 / WIDTH} {(y1 + y2) / 2 / HEIGHT} "
        f"{(x2 - x1) / WIDTH} {(y2 - y1) / HEIGHT}\n"
        for name, (x1, y1, x2, y2) in objects
    )


def coco_json(images, names=("cat",)):
    """`images` maps each file name to its objects."""
    return {
        "images": [{"id": 5 * i, "file_name": name, "height": HEIGHT, "width": WIDTH} for i, name in enumerate(images)],
        "categories": [{"id": 3 * i + 2, "name": name} for i, name in enumerate(names)],
        "annotations": [
            {"image_id": 5 * i, "category_id": 3 * names.index(name) + 2, "bbox": [x1, y1, x2 - x1, y2 - y1]}
            for i, objects in enumerate(images.values())
            for name, (x1, y1, x2, y2) in objects
        ],
    }


def cvat_box(name, corners):
    x1, y1, x2, y2 = corners
    return f'<box label={quoteattr(name)} xtl="{x1}" ytl="{y1}" xbr="{x2}" ybr="{y2}"/>\n'


def cvat_image(name, shapes, subset=""):
    return f'<image name="{name}" subset="{subset}" height="{HEIGHT}" width="{WIDTH}">\n{shapes}</image>\n'


def label_studio_region(name, corners, **more):
    x1, y1, x2, y2 = corners
    box = {"x": 100 * x1 / WIDTH, "y": 100 * y1 / HEIGHT, "width": 100 * (x2 - x1) / WIDTH}
    value = box | {"height": 100 * (y2 - y1) / HEIGHT, "rotation": 0, "rectanglelabels": [name]} | more
    return {"original_width": WIDTH, "original_height": HEIGHT, "value": value}


def label_studio_json(images):
    return [
        {"annotations": [{"result": [label_studio_region(*each) for each in objects]}], "data": {"image": name}}
        for name, objects in images.items()
    ]


def createml_json(images):
    def annotation(name, box):
        x1, y1, x2, y2 = box
        coordinates = {"x": (x1 + x2) / 2, "y": (y1 + y2) / 2, "width": x2 - x1, "height": y2 - y1}
        return {"label": name, "coordinates": coordinates}

    return [{"image": name, "annotations": [annotation(*each) for each in objects]} for name, objects in images.items()]


def tensorflow_csv(images):
    rows = ["filename,width,height,class,xmin,ymin,xmax,ymax"]
    for image, objects in images.items():
        for name, box in objects or [("", [""] * 4)]:
            rows.append(",".join(map(str, [f'"{image}"', WIDTH, HEIGHT, name, *box])))
    return "\n".join(rows) + "\n"


def ndjson(images, names, split):
    records = [{"type": "dataset", "task": "detect", "class_names": dict(enumerate(names))}]
    for image, objects in images.items():
        rows = [[json.loads(field) for field in row.split()] for row in yolo_text(objects, names).splitlines()]
        records.append({"type": "image", "file": image, "split": split, "annotations": {"boxes": rows}})
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def files_of(format_name, splits):
    """The files of a dataset that `objects_in` would describe as `splits`."""
    names = sorted({name for images in splits.values() for objects in images.values() for name, _ in objects})
    per_image = {
        "yolo": (".txt", lambda objects: yolo_text(objects, names)),
        "voc": (".xml", voc_xml),
        "kitti": (".txt", kitti_text),
        "labelme": (".json", labelme_json),
        "visdrone": (".txt", visdrone_text),
    }
    per_split = {
        "label_studio": (".json", label_studio_json),
        "createml": (".json", createml_json),
        "csv": (".csv", tensorflow_csv),
        "ndjson": (".ndjson", lambda images: ndjson(images, names, split)),
    }
    files = {}
    for split, images in splits.items():
        files |= {f"{split}/images/{stem}.jpg": None for stem in images}
        named = {f"{stem}.jpg": objects for stem, objects in images.items()}
        if format_name == "coco":
            files[f"annotations/instances_{split}.json"] = coco_json(named, names)
        elif format_name == "cvat":
            elements = [cvat_image(name, "".join(cvat_box(*box) for box in boxes)) for name, boxes in named.items()]
            files[f"{split}/annotations.xml"] = f"<annotations>\n{''.join(elements)}</annotations>"
        elif format_name in per_split:
            suffix, write = per_split[format_name]
            files[f"{split}/_annotations{suffix}"] = write(named)
        else:
            suffix, write = per_image[format_name]
            files |= {f"{split}/labels/{stem}{suffix}": write(objects) for stem, objects in images.items()}
    if format_name == "yolo":
        paths = "".join(f"{split}: {split}/images\n" for split in splits)
        files["data.yaml"] = f"{paths}names: {json.dumps(names, ensure_ascii=False)}\n"
    return files
