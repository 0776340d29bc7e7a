"""What a run learns of its data and keeps in the card: the pixels' range, and room for crowded images."""

import cv2
import numpy as np
import pytest

import detector
from detector.training.data.cache import ImageCache
from tests.support import TINY_RUN, assert_same_detections

DOTS = [(4 + 5 * column, 4 + 5 * row) for row in range(11) for column in range(11)]


def write_thermal_dots(folder):
    """Warm dots of 7,900 counts on 7,700. One image is colder, which only a shared range shows."""
    for index, split in enumerate(["train"] * 3 + ["val"]):
        counts = np.random.default_rng(index).integers(7690, 7710, (64, 64)).astype(np.uint16)
        for x, y in DOTS:
            counts[y - 1 : y + 2, x - 1 : x + 2] += 100 if split == "val" else 200
        (folder / split).mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(folder / split / f"{index}.tiff"), counts)
        (folder / split / f"{index}.txt").write_text("".join(f"0 {x / 64} {y / 64} 0.05 0.05\n" for x, y in DOTS))
    (folder / "classes.txt").write_text("dot\n")
    return folder


def test_a_run_on_crowded_thermal_images_fits_its_card(tmp_path, monkeypatch):
    data, caches, fill = write_thermal_dots(tmp_path / "data"), [], ImageCache.fill
    monkeypatch.setattr(ImageCache, "fill", lambda cache: caches.append(cache) or fill(cache))
    run = detector.train(data=data, head="yolo", epochs=1, out=tmp_path / "run", **TINY_RUN)
    model = detector.load(run)
    low, high = model.card.pixel_range.low, model.card.pixel_range.high
    assert (low, high) == pytest.approx((7680, 7920), abs=5)
    assert model.card.merging.max_detections == 3 * len(DOTS)

    file = data / "val" / "3.tiff"
    levels = ((cv2.imread(str(file), cv2.IMREAD_UNCHANGED) - low) * 256 / (high - low)).astype(np.uint8)
    np.testing.assert_array_equal(caches[-1][0][..., 0], levels)
    expected = model.predict(levels, confidence=0)
    assert len(expected) > 0
    assert_same_detections(model.predict(file, confidence=0), expected, 0, 0)
