"""What MediaPipe and TFLite Micro need of a file. `make compatibility` runs it in those programs."""

import zipfile

from ai_edge_litert import schema_py_generated as schema

from detector.exporters.inspection import inspect_file


def test_a_detections_file_holds_metadata_and_its_labels(exported):
    path = exported("gridbox", "tflite", target="detections").path
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    entries = {entry.name: model.buffers[entry.buffer].data.tobytes() for entry in model.metadata}
    assert entries[b"TFLITE_METADATA"][4:8] == b"M001"
    with zipfile.ZipFile(path) as archive:
        (labels,) = archive.infolist()
        assert labels.compress_type == zipfile.ZIP_STORED and labels.filename.encode() in entries[b"TFLITE_METADATA"]
        assert archive.read(labels) == b"circle\nsquare\ntriangle\n"


def test_only_a_file_of_integers_is_given_an_arena(exported):
    assert exported("gridbox", "tflite", target="detections").parity["file"]["arena_bytes"] is None
    assert exported("gridbox", "tflite").parity["file"]["arena_bytes"] > 96 * 128 * 3


def test_the_arena_is_a_little_above_what_tflite_micro_took(released):
    contents, measured = inspect_file(released / "b8d6d99" / "yolo-int8.tflite"), 156_848
    assert measured <= contents.arena_bytes <= 1.15 * measured
    assert f"{contents.arena_bytes // 1024} KiB" in contents.describe()


def test_a_float_detections_file_passes_parity(exported):
    assert exported("gridbox", "tflite", target="detections", precision="fp32").parity["passed"]
