"""TFLite Model Metadata, without which MediaPipe and Android's Task library refuse a detector.

It is a flatbuffer of its own inside the model's, and the labels follow the model as a zip archive. The slots and
enumerations below are those of `metadata_schema.fbs`, of which LiteRT has no generated classes.
"""

import io
import zipfile

import flatbuffers
import numpy as np

from detector.core.card import ModelCard

METADATA_NAME = "TFLITE_METADATA"
LABELS_NAME = "labels.txt"

FEATURE, IMAGE, BOUNDING_BOX = 1, 2, 3  # ContentProperties
NORMALIZATION = 1  # ProcessUnitOptions
RGB = 1  # ColorSpaceType
BOUNDARIES = 1  # BoundingBoxType
TENSOR_VALUE_LABELS = 3  # AssociatedFileType

Table = dict[int, "Field"]  # by slot
Field = Table | list[Table] | str | np.ndarray | np.uint8 | np.int32


def detector_metadata(card: ModelCard) -> bytes:
    """Describes uint8 pixels in, and boxes, classes, scores and count out. Readers find the outputs by these names."""
    normalization: Table = {0: np.array([0], np.float32), 1: np.array([255], np.float32)}
    image = _tensor(
        "image",
        f"RGB pixels from 0 to 255. The model was trained with resize={card.resize}.",
        _content(IMAGE, {0: np.uint8(RGB)}),
        process_units=[{0: np.uint8(NORMALIZATION), 1: normalization}],
    )
    corners: Table = {0: np.array([1, 0, 3, 2], np.uint32), 1: np.uint8(BOUNDARIES)}  # where x1, y1, x2 and y2 lie
    labels: Table = {0: LABELS_NAME, 1: "The name of each class id.", 2: np.uint8(TENSOR_VALUE_LABELS)}
    outputs = [
        _tensor("location", "Top, left, bottom and right, from 0 to 1.", _each_box(BOUNDING_BOX, corners)),
        _tensor("category", "Class ids.", _each_box(FEATURE, {}), files=[labels]),
        _tensor("score", "Scores from 0 to 1, best first.", _each_box(FEATURE, {})),
        _tensor("number of detections", "How many of the boxes are real.", _content(FEATURE, {})),
    ]
    subgraph: Table = {2: [image], 3: outputs}
    lowest_parser_version = "1.0.0"
    builder = flatbuffers.Builder()
    model = _pack(builder, {0: "ObjectDetector", 3: [subgraph], 7: lowest_parser_version})
    builder.Finish(model, file_identifier=b"M001")
    return bytes(builder.Output())


def with_labels(model: bytes, card: ModelCard) -> bytes:
    """The file, followed by its labels. They are stored uncompressed, because readers map them in place."""
    file = io.BytesIO(model)
    file.seek(0, io.SEEK_END)
    labels = "".join(f"{name}\n" for name in card.class_names).encode(errors="backslashreplace")
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(LABELS_NAME), labels)  # with no date, so that exports repeat
    return file.getvalue()


def _tensor(
    name: str,
    description: str,
    content: Table,
    process_units: list[Table] | None = None,
    files: list[Table] | None = None,
) -> Table:
    fields: dict[int, Field | None] = {0: name, 1: description, 3: content, 4: process_units, 6: files}
    return {slot: field for slot, field in fields.items() if field is not None}


def _content(kind: int, properties: Table) -> Table:
    return {0: np.uint8(kind), 1: properties}


def _each_box(kind: int, properties: Table) -> Table:
    """The content of an output that has one item for each box, in its dimension 2."""
    return _content(kind, properties) | {2: {0: np.int32(2), 1: np.int32(2)}}


def _pack(builder: flatbuffers.Builder, value: Field) -> int:
    """Writes what a value refers to and then the value, as flatbuffers require, and returns its offset."""
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value)
    if isinstance(value, list):
        items = [_pack(builder, item) for item in value]
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            builder.PrependUOffsetTRelative(item)
        return builder.EndVector()

    assert isinstance(value, dict)
    offsets = {slot: _pack(builder, field) for slot, field in value.items() if not isinstance(field, np.integer)}
    builder.StartObject(max(value, default=-1) + 1)
    for slot, field in value.items():
        if isinstance(field, np.uint8):
            builder.PrependUint8Slot(slot, int(field), 0)
        elif isinstance(field, np.int32):
            builder.PrependInt32Slot(slot, int(field), 0)
        else:
            builder.PrependUOffsetTRelativeSlot(slot, offsets[slot], 0)
    return builder.EndObject()
