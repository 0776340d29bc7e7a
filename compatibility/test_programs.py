"""Each program finds what our runtime finds with the same file: its mAP is within 2% of ours."""

import base64
import json

import numpy as np
import pytest

import detector
from compatibility import manual
from detector.core.detections import Detections
from detector.core.images import read_image
from detector.evaluation.metrics import measure
from tests.support import val_samples

pytestmark = pytest.mark.parametrize("head", ["yolo", "gridbox", "yolox", "yolov8"])
both_precisions = pytest.mark.parametrize("precision", ["fp32", "int8"])


class Trial:
    """One file on the validation images. The manual's client makes the canvases, and maps the boxes back."""

    def __init__(self, file, samples, folder, record):
        self.file, self.samples, self.folder, self.record = file, samples, folder, record
        self.model = detector.load(file)
        self.card = json.loads(self.model.card.to_json())
        self.images = [read_image(sample.path) for sample in samples]
        np.save(folder / "canvases.npy", [manual.canvas_of(image, self.card) for image in self.images])

    def arguments(self, result):
        return self.file, self.folder / "canvases.npy", self.folder / result

    def check_outputs(self, read):
        with np.load(self.folder / "outputs.npz") as outputs:
            self.check_on_canvas([read(each, self.card) for each in zip(*outputs.values(), strict=True)])

    def check_named_boxes(self):
        found, names = json.loads((self.folder / "boxes.json").read_text()), self.card["class_names"]
        self.check_on_canvas([[[*numbers, names.index(name)] for *numbers, name in boxes] for boxes in found])

    def check_on_canvas(self, found):
        self.check([manual.in_image(*pair, self.card) for pair in zip(found, self.images, strict=True)])

    def check(self, found):
        tables = (np.array(boxes, np.float32).reshape(-1, 6) for boxes in found)
        theirs = self._map(Detections(each[:, :4], each[:, 4], each[:, 5].astype(int)) for each in tables)
        ours = self._map(self.model.predict_all([each.path for each in self.samples], confidence=manual.CONFIDENCE))
        self.record("mAP", f"{theirs:.4f} against {ours:.4f} ({theirs / ours - 1:+.2%})")
        assert ours > 0.2 and theirs == pytest.approx(ours, rel=0.02)

    def _map(self, found):
        return measure(self.samples, list(found), self.card["class_names"]).map


@pytest.fixture
def trial_of(head, exported, shapes, tmp_path, record_property):
    return lambda *keys: Trial(exported(head, *keys), val_samples(shapes), tmp_path, record_property)


@both_precisions
def test_ultralytics(ultralytics, trial_of, precision):
    trial = trial_of("yolov8", precision, "onnx")
    ultralytics("predict", *trial.arguments("boxes.json"), manual.CONFIDENCE, trial.card["merging"]["iou"])
    trial.check_named_boxes()


def test_opencv(program, trial_of):
    trial = trial_of("yolov8", "fp32", "onnx")
    program("opencv", "opencv-python-headless==4.10.0.84")(*trial.arguments("outputs.npz"))
    trial.check_outputs(manual.read_yolov8_layout)


@both_precisions
def test_openvino(program, trial_of, precision):
    trial = trial_of("yolov8", precision, "onnx")
    # Its only other dependency is its telemetry.
    program("openvino", "--no-deps", "openvino==2026.5.1", "numpy==2.4.6")(*trial.arguments("outputs.npz"))
    trial.check_outputs(manual.read_yolov8_layout)


@both_precisions
def test_mediapipe(program, trial_of, precision):
    trial = trial_of("detections", precision, "tflite")
    program("mediapipe", "mediapipe==0.10.32")(*trial.arguments("boxes.json"))  # 1.5 sends usage metrics
    trial.check_named_boxes()


@both_precisions
def test_onnxruntime_web(node_program, trial_of, tmp_path, precision):
    trial = trial_of("yolov8", precision, "onnx")
    images = [
        {"data": base64.b64encode(np.insert(image, 3, 255, axis=2).tobytes()).decode()} | _sides(image.shape)
        for image in trial.images
    ]
    settings = {"resize": trial.card["resize"], "iou": trial.card["merging"]["iou"], "confidence": manual.CONFIDENCE}
    job, result = tmp_path / "job.json", tmp_path / "boxes.json"
    job.write_text(json.dumps({"images": images, "settings": settings | _sides(trial.card["image_size"])}))
    node_program("web", "onnxruntime-web@1.31.1")(trial.file, job, result)
    trial.check(json.loads(result.read_text()))


def test_tflite_micro(micro, trial_of):
    trial = trial_of("raw", "int8", "tflite")
    micro(*trial.arguments("outputs.npz"))
    trial.check_outputs(manual.read_maps)


def _sides(shape):
    return {"height": shape[0], "width": shape[1]}
