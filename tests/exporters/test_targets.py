"""Each target read as its users' programs read it: with the bare runtime and the published formula."""

import ast
import configparser
import shlex

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
from ai_edge_litert.interpreter import Interpreter

import detector
from detector.core.images import read_image
from detector.exporters.companions import beside
from tests.exporters import writing
from tests.exporters.reading import canvas_of, invoke
from tests.support import ALL_HEADS, OWN_HEADS, assert_same_detections, detections, recall, untrained, val_samples


def stretched(sample):
    return cv2.resize(read_image(sample.path), (128, 96))[None]


def peoplenet_decode(coverage, distances, sample):
    rows = []
    for i, j, c in np.argwhere(coverage >= 0.25):
        left, top, right, bottom = 35 * distances[i, j, 4 * c : 4 * c + 4]
        x, y = 16 * j + 0.5, 16 * i + 0.5
        rows.append((x - left, y - top, x + right, y + bottom, coverage[i, j, c], c))
    rows = np.reshape(rows, (-1, 6))
    return detections(rows[:, :4] * ([sample.width / 128, sample.height / 96] * 2), rows[:, 4], rows[:, 5])


def test_a_peoplenet_program_finds_the_objects(exported, shapes):
    path, samples, found = exported("gridbox", "tflite", target="peoplenet").path, val_samples(shapes), []
    for sample in samples:
        distances, coverage = invoke(path, (stretched(sample).astype(int) - 128).astype(np.int8))
        found.append(peoplenet_decode(coverage[0], distances[0], sample))
    assert recall(samples, found, iou=0.6) >= 0.85
    assert max(each.scores.max(initial=0) for each in found) > 0.6


def test_peoplenets_own_shapes(tmp_path, shapes):
    from detector.models.checkpoint import Description, write_checkpoint

    network, card, config = untrained("gridbox", classes=("circle", "square", "triangle"), experiment="peoplenet")
    write_checkpoint(tmp_path / "model.ckpt", card, Description(network.architecture), network)
    file = writing.export(
        model=tmp_path / "model.ckpt",
        target="peoplenet",
        image_size=config["image_size"],
        data=shapes,
        calibration_images=1,
        parity=False,
    )
    interpreter = Interpreter(str(file.path))
    (image,), outputs = interpreter.get_input_details(), interpreter.get_output_details()
    assert (image["shape"].tolist(), image["dtype"], image["quantization"]) == (
        [1, 544, 960, 3],
        np.int8,
        (pytest.approx(1 / 255), -128),
    )
    assert [(each["shape"].tolist(), each["dtype"]) for each in outputs] == [
        ([1, 34, 60, 12], np.float32),
        ([1, 34, 60, 3], np.float32),
    ]


def test_deepstreams_parser_finds_the_objects(exported, shapes):
    path, samples, found = exported("gridbox", "onnx").path, val_samples(shapes), []
    config = configparser.ConfigParser()
    config.read(beside(path, "nvinfer.txt"))
    keys, session = (
        config["property"],
        onnxruntime.InferenceSession(path.with_name(config["property"]["onnx-file"])),
    )
    (coverage_name,), (box_name,) = (
        [each.name for each in session.get_outputs() if part in each.name] for part in ("cov", "bbox")
    )
    for sample in samples:
        planes = stretched(sample).transpose(0, 3, 1, 2) * np.float32(keys["net-scale-factor"])
        maps = session.run([coverage_name, box_name], {"input_1:0": planes})
        found.append(peoplenet_decode(*(each[0].transpose(1, 2, 0) for each in maps), sample))
    assert recall(samples, found, iou=0.6) >= 0.85
    assert (keys["maintain-aspect-ratio"], keys["num-detected-classes"], keys["infer-dims"]) == (
        "0",
        "3",
        "3;96;128",
    )
    assert path.with_name(keys["labelfile-path"]).read_text() == "circle\nsquare\ntriangle\n"


@pytest.mark.parametrize("opset", [12, 17])
def test_opencv_runs_the_yolov5_file_at_the_opset_asked_for(exported, trained, val_images, opset):
    path, model = exported("yolo", "onnx", opset=opset).path, detector.load(trained("yolo"))
    file, canvas = onnx.load(path), canvas_of(val_images[0], model)
    metadata = {each.key: each.value for each in file.metadata_props}
    assert [each.version for each in file.opset_import] == [opset]
    assert (metadata["stride"], ast.literal_eval(metadata["names"])[2]) == ("32", "triangle")

    network = cv2.dnn.readNetFromONNX(str(path))
    network.setInput(cv2.dnn.blobFromImage(canvas, 1 / 255), "images")
    (rows,) = network.forward("output0")
    assert rows.shape == (3 * (12 * 16 + 6 * 8 + 3 * 4), 8)
    passing, class_ids = np.nonzero(rows[:, 4:5] * rows[:, 5:] >= 0.25)
    centre, half = rows[passing, :2], rows[passing, 2:4] / 2
    found = detections(
        np.hstack([centre - half, centre + half]).clip(0, [128, 96] * 2),
        rows[passing, 4] * rows[passing, 5 + class_ids],
        class_ids,
    )
    assert len(found) > 0
    assert_same_detections(found, model.predict(canvas, merge="none"), 0.05, 1e-3)


@pytest.mark.parametrize("head", ALL_HEADS)
def test_opencv_runs_the_yolov8_file_of_any_head(exported, trained, val_images, head):
    path, model = exported(head, "onnx", target="yolov8", parity=False).path, detector.load(trained(head))
    metadata = {each.key: each.value for each in onnx.load(path).metadata_props}
    assert (metadata["task"], ast.literal_eval(metadata["imgsz"])) == ("detect", [96, 128])

    network, canvas = cv2.dnn.readNetFromONNX(str(path)), canvas_of(val_images[0], model)
    network.setInput(cv2.dnn.blobFromImage(canvas, 1 / 255), "images")
    rows = network.forward("output0")[0].T
    passing, class_ids = np.nonzero(rows[:, 4:] >= 0.1)
    centre, half = rows[passing, :2], rows[passing, 2:4] / 2
    boxes = np.hstack([centre - half, centre + half]).clip(0, [128, 96] * 2)
    expected = model.predict(canvas, merge="none", confidence=0.1)
    assert len(expected) > 0 and rows.shape[1] == 4 + 3
    assert_same_detections(detections(boxes, rows[passing, 4 + class_ids], class_ids), expected, 0.05, 1e-3)
    assert_same_detections(detector.load(path).predict(canvas, merge="none", confidence=0.1), expected, 0.05, 1e-3)


def test_each_heads_default_onnx_target(exported):
    defaults = {head: exported(head, "onnx").parity["target"] for head in ALL_HEADS}
    assert defaults == {"yolo": "yolov5", "gridbox": "deepstream", "yolox": "yolov8", "yolov8": "yolov8", "toy": "raw"}


def test_an_opset_that_cannot_be_written_is_an_error_and_no_file(trained, tmp_path):
    with pytest.raises(detector.InputError, match="opset=12"):
        detector.export(model=trained("yolo"), precision="int8", opset=12, out=tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("head", OWN_HEADS)
def test_a_dynamic_file_takes_any_batch_and_size(exported, trained, val_images, head):
    file, checkpoint = (
        detector.load(each, image_size=[160, 96]) for each in (exported(head, "onnx", dynamic=True), trained(head))
    )
    for found, path in zip(file.predict_all(val_images[:7]), val_images, strict=False):
        assert_same_detections(found, checkpoint.predict(path), 0.05, 1e-3)


@pytest.mark.parametrize(
    ("head", "file_format"), [*((head, "onnx") for head in OWN_HEADS), ("gridbox", "tflite"), ("yolov8", "tflite")]
)
def test_a_file_with_nms_gives_the_boxes_that_our_runtime_finds(exported, val_images, head, file_format):
    path, model = (
        exported(head, file_format, target="detections").path,
        detector.load(exported(head, file_format)),
    )
    session = onnxruntime.InferenceSession(path) if file_format == "onnx" else None
    for image in val_images[:10]:
        canvas = canvas_of(image, model)
        boxes, classes, scores, count = (
            session.run(None, {"images": canvas[None]}) if session else invoke(path, canvas[None])
        )
        assert [each.shape for each in (boxes, classes, scores, count)] == [
            (1, 300, 4),
            (1, 300),
            (1, 300),
            (1,),
        ]
        assert (np.diff(scores[0]) <= 0).all() and (scores[0] > 0).sum() == count[0]
        found = detections(boxes[0][:, [1, 0, 3, 2]] * ([128, 96] * 2), scores[0], classes[0])
        assert_same_detections(found[found.scores >= 0.1], model.predict(canvas, confidence=0.1), 0.05, 1e-3)


def test_uint8_input_and_a_sample_to_check_a_device(exported):
    file = exported("gridbox", "tflite", input_type="uint8", sample=True)
    sample = np.load(beside(file.path, "sample.npz"))
    assert sample["input"].dtype == np.uint8 and file.parity["file"]["float_tensors"] == 0
    for index, output in enumerate(invoke(file.path, sample["input"])):
        np.testing.assert_array_equal(output, sample[f"output_{index}"])


def test_a_target_says_what_it_needs(trained):
    with pytest.raises(detector.InputError, match="needs a head with coverage and distances maps"):
        detector.export(model=trained("yolo"), target="peoplenet")
    with pytest.raises(detector.InputError, match=r"needs format=onnx.*choose from: raw, detections, frigate"):
        detector.export(model=trained("yolo"), target="deepstream", format="tflite")


@pytest.mark.parametrize("key", ["format", "target"])
@pytest.mark.parametrize(
    ("name", "command"),
    [("edgetpu", "edgetpu_compiler"), ("tensorrt", "trtexec"), ("engine", "trtexec"), ("openvino", "ovc")],
)
def test_another_programs_format_is_answered_with_two_commands(key, name, command):
    with pytest.raises(detector.InputError, match=r"Choose from: (onnx, tflite|raw, yolov8)") as error:
        detector.export(model="my model.ckpt", **{key: name})
    ours, theirs = map(shlex.split, str(error.value).splitlines()[1:])
    assert ours[:3] == ["detector", "export", "model=my model.ckpt"] and theirs[0] == command
    assert ours[-1].removeprefix("out=") in " ".join(theirs)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"format": "coreml"}, "Choose from: onnx, tflite"),
        ({"format": "frigate"}, "Did you mean target=frigate"),
        ({"target": "yolo8"}, "Did you mean 'yolov8'.*deepstream, frigate"),
    ],
)
def test_a_wrong_name_lists_the_choices(keys, message):
    with pytest.raises(detector.InputError, match=message):
        detector.export(model="model.ckpt", **keys)
