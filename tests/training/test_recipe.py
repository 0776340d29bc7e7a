from dataclasses import replace

import pytest

from detector.api.objects import with_objects
from detector.api.train_config import train_config
from detector.core.checking import checked
from detector.training.recipe import fit_augmentation, plan_schedule
from detector.training.settings import TrainSettings
from tests.support import sample, untrained


@pytest.mark.parametrize(
    ("images", "epochs", "size", "on_cpu", "on_gpu"),
    [
        (205, 5, 320, 4, 4),
        (205, None, 320, 8, 8),
        (448, None, 320, 8, 16),
        (9000, None, 320, 8, 32),
        (9000, None, 640, 4, 16),
    ],
)
def test_a_gpu_takes_larger_batches_only_in_a_long_run(images, epochs, size, on_cpu, on_gpu):
    settings = replace(checked(with_objects(train_config({"data": "any"})[0]), TrainSettings), epochs=epochs)
    card, train = untrained("yolo", size=(size, size))[1], [sample([], [])] * images
    sizes = [plan_schedule(settings, card, train, train[:9], device, 1).batch_size for device in ("cpu", "cuda")]
    assert sizes == [on_cpu, on_gpu]


@pytest.mark.parametrize(("given", "epochs", "scale"), [(None, 5, 0.2), (None, 50, 0.7), (0.0, 50, 0.0)])
def test_a_long_run_scales_its_images_more_unless_told_otherwise(given, epochs, scale):
    augment = replace(checked(with_objects(train_config({"data": "any"})[0]), TrainSettings).augment, scale=given)
    assert fit_augmentation(augment, epochs).scale == scale
