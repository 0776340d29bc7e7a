from dataclasses import replace

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from detector.core.card import PixelRange
from detector.core.errors import InputError
from detector.core.images import read_deep, read_image, to_rgb
from detector.datasets.pixel_range import fit_pixel_range
from tests.support import sample

PHOTO = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)


def thermal(seed=0, background=7700, box=(20, 10, 40, 30), warmer=200):
    counts = np.random.default_rng(seed).integers(background - 10, background + 10, (120, 160)).astype(np.uint16)
    counts[box[1] : box[3], box[0] : box[2]] += warmer
    return counts


def contrast(rgb):
    return rgb[10:30, 20:40].mean() - rgb[60:].mean()


def saved(path, pixels):
    assert cv2.imwrite(str(path), pixels[..., ::-1] if pixels.ndim == 3 else pixels)
    return path


def dataset(folder, images, box=(20, 10, 40, 30)):
    return [replace(sample([box], [0]), path=saved(folder / f"{i}.tiff", each)) for i, each in enumerate(images)]


@pytest.mark.parametrize("suffix", [".png", ".tif", ".pnm"])
@pytest.mark.parametrize("photo", [PHOTO, PHOTO[..., 0]], ids=["colour", "grey"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_a_photo_of_any_depth_is_its_8_bit_copy(tmp_path, suffix, photo, bits):
    low_bits = np.random.default_rng(1).integers(0, 1 << bits - 8, photo.shape)
    deep = ((photo.astype(int) << bits - 8) + low_bits).astype(np.uint16)
    path = saved(tmp_path / f"a{suffix}", deep)
    assert np.array_equal(read_image(path), to_rgb(photo))
    assert np.array_equal(to_rgb(deep), to_rgb(photo))
    assert fit_pixel_range([replace(sample([], []), path=path)]) == PixelRange(0, 1 << bits)


def test_a_dark_photo_saved_in_16_bits_stays_dark():
    assert np.array_equal(to_rgb((PHOTO // 8).astype(np.uint16) * 257), PHOTO // 8)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_deep_colour_is_turned_upright(tmp_path, orientation):
    for name, pixels in {"deep": PHOTO.astype(np.uint16) * 16, "usual": PHOTO}.items():
        tifffile.imwrite(tmp_path / f"{name}.tif", pixels, extratags=[(274, "H", 1, orientation)])
    assert np.array_equal(read_image(tmp_path / "deep.tif"), read_image(tmp_path / "usual.tif"))


@pytest.mark.parametrize(
    "values",
    [thermal(), thermal(background=29_500), thermal().astype(np.int16) - 7800, thermal().astype(np.float32) / 25 - 290],
    ids=["counts", "centikelvin", "signed", "celsius"],
)
def test_thermal_values_keep_their_contrast_despite_dead_and_hot_pixels(tmp_path, values):
    values[100, 100:103], values[:, :4] = 16_000, np.nan if values.dtype.kind == "f" else 0
    samples = dataset(tmp_path, [values])
    assert contrast(read_image(samples[0].path)) > 150
    fitted = fit_pixel_range(samples)
    assert contrast(read_image(samples[0].path, fitted)) > 150
    assert np.array_equal(to_rgb(values, fitted), read_image(samples[0].path, fitted))
    assert np.array_equal(read_deep(samples[0].path)[..., 0], values, equal_nan=True)


def test_a_range_gives_every_frame_the_documented_levels():
    counts = np.array([[0, 7700, 7701, 7800, 7899, 7900, 65535]], np.uint16)
    assert to_rgb(counts, PixelRange(7700, 7900))[0, :, 0].tolist() == [0, 0, 1, 128, 254, 255, 255]
    assert np.array_equal(to_rgb(PHOTO, PixelRange(7700, 7900)), PHOTO)


def test_the_fitted_range_holds_tiny_objects_and_every_scene(tmp_path):
    tiny = (50, 50, 53, 53)
    frames = [thermal(seed, 7700 + 50 * seed, tiny, warmer=600) for seed in range(4)]
    fitted = fit_pixel_range(dataset(tmp_path, frames, tiny))
    assert 7600 < fitted.low < 7690 and 8440 < fitted.high < 8550


def test_8_bit_and_unreadable_images_need_no_range(tmp_path):
    samples = dataset(tmp_path, [PHOTO, PHOTO])
    samples[0].path.write_text("no image")
    assert fit_pixel_range(samples) is None and fit_pixel_range([]) is None


def test_a_tiff_of_a_kind_that_is_not_read_says_so(tmp_path):
    with pytest.raises(InputError, match=r"a\.tif.*floating-point colour"):
        read_image(saved(tmp_path / "a.tif", PHOTO.astype(np.float32)))


@pytest.mark.parametrize(("ink", "page"), [(0, 255), (120, 255), (255, 0)])
@pytest.mark.parametrize("form", ["RGBA", "LA", "P", "16 bits", "array"])
def test_shapes_on_a_transparent_page_can_be_seen(tmp_path, form, ink, page):
    pixels = np.full((20, 20, 4), (ink, ink, ink, 0), np.uint8)
    pixels[5:15, 5:15, 3] = 255
    path = tmp_path / "a.png"
    if form == "16 bits":
        cv2.imwrite(str(path), pixels.astype(np.uint16) * 257)
    elif form != "array":
        Image.fromarray(pixels).convert(form).save(path)
    rgb = to_rgb(pixels) if form == "array" else read_image(path)
    assert (rgb[10, 10].tolist(), rgb[0, 0].tolist()) == ([ink] * 3, [page] * 3)
