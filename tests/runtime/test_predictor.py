from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image

import detector
from detector.core.images import read_image
from detector.models.torch_backend import TorchBackend
from tests.support import assert_same_detections, recall, sample, val_samples


@pytest.fixture(params=["checkpoint", "onnx", "tflite"])
def model(request, trained, exported):
    return detector.load(trained("yolo") if request.param == "checkpoint" else exported("yolo", request.param))


def test_results_have_the_documented_form(model, val_images):
    found = model.predict(val_images[0], confidence=0.01)
    assert model.class_names == ["circle", "square", "triangle"]
    assert found.boxes.dtype == np.float32 and found.boxes.shape == (len(found), 4) and len(found) > 1
    assert (np.diff(found.scores) <= 0).all() and 0.01 <= found.scores[-1] < found.scores[0] <= 1


def test_a_file_an_array_and_a_pil_image_agree(model, val_images):
    path = val_images[1]
    for image in (str(path), read_image(path), Image.fromarray(read_image(path))):
        assert_same_detections(model.predict(image), model.predict(path), 0, 0)


def test_threads_and_batches_give_the_same_results(model, val_images):
    expected = [model.predict(path) for path in val_images]
    with ThreadPoolExecutor(4) as pool:
        for results in (pool.map(model.predict, val_images), model.predict_all(val_images)):
            for found, each in zip(results, expected, strict=True):
                assert_same_detections(found, each)


def test_a_score_equal_to_the_confidence_passes(model, val_images):
    best = model.predict(val_images[0]).scores[0]
    assert model.predict(val_images[0], confidence=best).scores[0] == best


def test_classes_and_thresholds_go_by_name(model, val_images):
    for options in ({"classes": ["square"]}, {"classes": 1}, {"confidence": {"circle": 1, "triangle": 1}}):
        assert {int(id_) for found in model.predict_all(val_images, **options) for id_ in found.class_ids} == {1}


def test_tta_works_on_every_back_end(model, shapes):
    samples = val_samples(shapes)
    assert recall(samples, list(model.predict_all([each.path for each in samples], tta=True, confidence=0.1))) >= 0.85


def test_tiles_find_what_the_whole_view_cannot(model, shapes):
    small = val_samples(shapes)[0]
    pixels = np.full((900, 1300, 3), 50, np.uint8)
    pixels[400 : 400 + small.height, 700 : 700 + small.width] = read_image(small.path)
    truth = [sample(small.boxes + np.array([700, 400] * 2), small.class_ids)]
    assert recall(truth, [model.predict(pixels, tile=True)]) >= 0.6 > recall(truth, [model.predict(pixels)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"confidense": 0.3}, "Did you mean 'confidence'"),
        ({"confidence": 25}, "confidence"),
        ({"classes": ["dog"]}, "dog"),
    ],
)
def test_bad_options_are_named(trained, val_images, options, message):
    with pytest.raises(detector.InputError, match=message):
        detector.load(trained("yolo")).predict(val_images[0], **options)


def test_threads_hold_for_a_checkpoints_network_and_for_nothing_else(trained, val_images, monkeypatch):
    usual, seen, run = torch.get_num_threads(), set(), TorchBackend.run
    monkeypatch.setattr(TorchBackend, "run", lambda *arguments: seen.add(torch.get_num_threads()) or run(*arguments))
    model = detector.load(trained("yolo"), threads=usual + 1)
    assert len(list(model.predict_all(val_images[:3]))) == 3
    with ThreadPoolExecutor(1) as new_thread:
        assert new_thread.submit(torch.get_num_threads).result() == torch.get_num_threads() == usual
    assert seen == {usual + 1}
