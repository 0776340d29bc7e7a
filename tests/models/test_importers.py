import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import detector
from detector.core.images import read_image
from detector.core.placement import Placement
from detector.models.arrays import as_input
from detector.models.checkpoint import read_checkpoint
from detector.models.importers import pickles, yolo_files
from detector.models.importers.batch_norm import measure_statistics, unmeasured


@pytest.fixture(scope="module")
def canvas(shared_data):
    pixels = read_image(shared_data / "coco-calibration/000000391895.jpg")
    return Placement.fit(pixels.shape[:2], (416, 416), "letterbox").paint(pixels)[None]


def simplified(source, path):
    """As another exporter might write it: constants folded, tensors renamed and stored in another order."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(source, options)
    model = onnx.load(path)
    graph, names = model.graph, {"": ""}
    for node in graph.node:
        node.name = ""
        for tensors in (node.input, node.output):
            tensors[:] = [names.setdefault(name, f"t{len(names)}") for name in tensors]
    for each in (*graph.initializer, *graph.input, *graph.output):
        each.name = names[each.name]
    graph.initializer.sort(key=lambda each: each.name[::-1])
    del graph.value_info[:]
    onnx.save(model, path)
    return path


@pytest.mark.parametrize("simplify", [False, True])
def test_a_yolox_file_gives_its_own_outputs(shared_data, canvas, tmp_path, simplify):
    path = shared_data / "weights/yolox_nano.onnx"
    planes = canvas[..., ::-1].transpose(0, 3, 1, 2).astype(np.float32)
    (expected,) = onnxruntime.InferenceSession(path).run(None, {"images": planes})
    with torch.no_grad():
        maps = read_checkpoint(simplified(path, tmp_path / "other.onnx") if simplify else path).network()(
            as_input(canvas)
        )
    rows = [
        torch.cat([maps[f"box_{s}"], maps[f"objectness_{s}"].sigmoid(), maps[f"classes_{s}"].sigmoid()], 1).flatten(2)
        for s in (8, 16, 32)
    ]
    np.testing.assert_allclose(torch.cat(rows, 2).mT, expected, atol=1e-3)


def test_a_yolox_file_with_other_layers_is_refused(shared_data, tmp_path):
    model = onnx.load(shared_data / "weights/yolox_nano.onnx")
    next(node for node in model.graph.node if node.op_type == "Sigmoid").op_type = "Tanh"
    onnx.save(model, tmp_path / "custom.onnx")
    with pytest.raises(detector.InputError, match=r"custom\.onnx .* has other layers"):
        read_checkpoint(tmp_path / "custom.onnx")


@torch.no_grad()
def test_with_its_statistics_back_yolox_is_the_same_in_training_mode(shared_data, canvas):
    network, images = read_checkpoint(shared_data / "weights/yolox_nano.onnx").network(), as_input(canvas)
    before = network(images)
    assert len(unmeasured(network)) > 100
    measure_statistics(network, images, unmeasured(network))
    assert not unmeasured(network)
    torch.testing.assert_close(network(images), before, atol=1e-3, rtol=0)
    assert (network.train()(images)["objectness_8"] - before["objectness_8"]).abs().mean() < 0.3


@pytest.mark.parametrize("file", ["yolo11n.pt", "yolox_nano.onnx"])
def test_published_detectors_find_a_person(shared_data, file):
    model = detector.load(shared_data / "weights" / file, image_size=416)
    found = model.predict(shared_data / "coco-calibration/000000391895.jpg")
    assert model.class_names[found.class_ids[0]] == "person"


@pytest.mark.parametrize(
    ("layer", "attribute", "value", "message"),
    [
        (lambda layers: layers[13], "origin", "my_blocks.C3k2", "my_blocks.C3k2"),
        (lambda layers: layers[10].m.layers[0].attn, "origin", "ultralytics.nn.CBAM", "CBAM layer in place of"),
        (lambda layers: layers[5].act, "origin", "torch.nn.Mish", "Mish"),
        (lambda layers: layers[2].m.layers[0], "add", False, "add=False"),
        (lambda layers: layers[12], "f", [-1, 5], r"f=\[-1, 5\]"),
    ],
)
def test_a_changed_layer_is_refused_by_name(shared_data, monkeypatch, layer, attribute, value, message):
    def changed(*arguments):
        content = pickles.unpickle(*arguments)
        setattr(layer(content["model"].model.layers), attribute, value)
        return content

    monkeypatch.setattr(yolo_files, "unpickle", changed)
    with pytest.raises(detector.InputError, match=f"custom architecture.*({message})"):
        read_checkpoint(shared_data / "weights/yolo11n.pt")
