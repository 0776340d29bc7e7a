import base64
import struct
import warnings
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps, PngImagePlugin

from detector.core.errors import InputError
from detector.core.images import find_images, image_size, read_image, read_reduced, reading, to_rgb, write_image
from detector.core.parallel import map_ahead

# quarters(64, 96), as a phone held upright stores it. No library that we may depend on writes HEIC.
HEIC_QUARTERS = (
    "AAAAHGZ0eXBoZWljAAAAAG1pZjFoZWljbWlhZgAAAYBtZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAAAAAAAAAAAA5waXRtAAAA"
    "AAABAAAANGlsb2MAAAAAREAAAgABAAAAAAGkAAEAAAAAAAAAYAACAAAAAAIEAAEAAAAAAAAAHgAAADhpaW5mAAAAAAACAAAAFWluZmUCAAAAAAEA"
    "AGh2YzEAAAAAFWluZmUCAAABAAIAAEV4aWYAAAAAv2lwcnAAAAChaXBjbwAAAHVodmNDAQNwAAAAAAAAAAAAHvAA/P34+AAADwMgAAEAGEABDAH/"
    "/wNwAAADAJAAAAMAAAMAHroCQCEAAQAoQgEBA3AAAAMAkAAAAwAAAwAeoDCBBZbqSSmubAgAAAMACAAAAwAIQCIAAQAHRAHBcrAiQAAAABRpc3Bl"
    "AAAAAAAAAGAAAABAAAAAEGlyb3QDAAAAAAAAAAAAABZpcG1hAAAAAAAAAAEAAQOBAoMAAAAaaXJlZgAAAAAAAAAOY2RzYwACAAEAAQAAAIZtZGF0"
    "AAAAXCgBr1jEE3xZEOkl//8rXf/1H+Q+UAxQgCmGe1Jp9XZRRC3vZuygohJyEDLv/DtwcOd9QALKjo6sSO57K6YA7qAzWbRzziWUcr+hU6jS6m7H"
    "ryMWmL0hvWQAPtoQAAAAAE1NACoAAAAIAAEBEgADAAAAAQAGAAAAAAAA"
)
SUFFIXES = [".jpg", ".png", ".tif", ".webp", ".bmp"]


def quarters(height=32, width=48):
    """Four flat colours, so that every turn differs and lossy formats stay close."""
    colours = np.array([[[200, 30, 30], [30, 200, 30]], [[30, 30, 200], [220, 220, 220]]], np.uint8)
    return colours.repeat(height // 2, 0).repeat(width // 2, 1)


def assert_shows(pixels, expected):
    assert pixels.dtype == np.uint8 and pixels.flags.c_contiguous and pixels.shape == expected.shape
    assert np.abs(pixels.astype(int) - expected).mean() < 6


def orientation_tag(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_written_images_read_back_under_any_name(tmp_path, suffix):
    path = tmp_path / f"写真 é{suffix.upper()}"
    write_image(path, quarters())
    misnamed = path.rename(tmp_path / "صورة.jpeg")
    assert_shows(read_image(misnamed), quarters())
    assert image_size(misnamed) == (32, 48)
    assert list(tmp_path.iterdir()) == [misnamed]


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".avif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(tmp_path, suffix, orientation):
    path = tmp_path / f"photo{suffix}"
    stored = Image.fromarray(quarters())
    stored.save(path, exif=orientation_tag(orientation))
    stored.getexif()[0x0112] = orientation
    upright = np.asarray(ImageOps.exif_transpose(stored))
    assert_shows(read_image(path), upright)
    assert image_size(path) == upright.shape[:2]
    with path.open("rb") as file:
        assert_shows(to_rgb(Image.open(file)), upright)


@pytest.mark.parametrize("suffix", [".avif", ".jp2", ".j2k", ".mpo", ".ppm", ".gif", ".dib"])
def test_less_usual_formats_are_found_and_read(tmp_path, suffix):
    Image.fromarray(quarters()).save(tmp_path / f"a{suffix}")
    (path,) = find_images(tmp_path)
    assert_shows(read_image(path), quarters())
    assert image_size(path) == (32, 48)


def test_a_heic_photo_is_read_without_changing_pillow(tmp_path):
    (tmp_path / "IMG_1.HEIC").write_bytes(base64.b64decode(HEIC_QUARTERS))
    (path,) = find_images(tmp_path)
    assert_shows(read_image(path), np.rot90(quarters(64, 96), -1))
    assert image_size(path) == (96, 64)
    assert "HEIF" not in Image.OPEN


def test_reading_in_threads_leaves_the_warning_filters_alone(tmp_path):
    write_image(tmp_path / "a.png", quarters(400, 400))
    before = list(warnings.filters)
    assert len(list(map_ahead(read_image, [tmp_path / "a.png"] * 40, threads=4))) == 40
    assert warnings.filters == before


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [
        ("L", ".jpg"),
        ("CMYK", ".jpg"),
        ("CMYK", ".tif"),
        ("P", ".png"),
        ("RGBA", ".png"),
        ("LA", ".png"),
        ("1", ".bmp"),
    ],
)
def test_colour_modes(tmp_path, mode, suffix):
    image = Image.fromarray(quarters()).convert(mode)
    image.save(tmp_path / f"a{suffix}")
    assert_shows(read_image(tmp_path / f"a{suffix}"), np.asarray(image.convert("RGB")))


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("pixels", [quarters()[..., 0], quarters()], ids=["grey", "colour"])
def test_sixteen_bits_are_scaled_not_clipped(tmp_path, suffix, pixels):
    deep = pixels.astype(np.uint16) * 257
    cv2.imwrite(str(tmp_path / f"a{suffix}"), deep if deep.ndim == 2 else deep[..., ::-1])
    assert np.array_equal(read_image(tmp_path / f"a{suffix}"), to_rgb(pixels))
    assert np.array_equal(to_rgb(deep), to_rgb(pixels))


def test_good_files_with_odd_metadata_are_read_quietly(tmp_path, capfd, recwarn):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"iCCP", b"odd\0\0" + zlib.compress(b"not a profile"))
    Image.fromarray(quarters()).quantize(4).save(tmp_path / "a.png", pnginfo=chunks, transparency=b"\xfe\xfd")
    Image.fromarray(quarters()).save(tmp_path / "b.tif", tiffinfo={65000: "private"}, compression="tiff_lzw")
    Image.fromarray(quarters()).save(tmp_path / "c.jpg", exif=b"Exif\0\0II*\0\xff\xff")
    for path in tmp_path.iterdir():
        assert_shows(read_image(path), quarters())
    assert capfd.readouterr().err == ""
    assert not recwarn


@pytest.mark.parametrize(
    ("size", "scale", "reduction"),
    [
        ((64, 96), 1, 1),
        ((64, 96), 0.51, 1),
        ((64, 96), 0.5, 2),
        ((64, 96), 0.2, 4),
        ((64, 96), 0.1, 8),
        ((66, 96), 0.1, 2),
    ],
)
def test_reduced_decoding_never_goes_below_the_scale(tmp_path, size, scale, reduction):
    path = tmp_path / "a.jpg"
    Image.fromarray(quarters(*size)).save(path, exif=orientation_tag(6), subsampling=0, quality=95)
    asked = []
    pixels, full_size = read_reduced(path, lambda *full: asked.append(full) or scale)
    assert asked == [full_size] == [size[::-1]]
    smaller = (size[0] // reduction, size[1] // reduction)
    assert_shows(pixels, cv2.resize(read_image(path), smaller, interpolation=cv2.INTER_AREA))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_truncated_file_is_named(tmp_path, suffix):
    path = tmp_path / f"cut{suffix}"
    write_image(path, np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(InputError, match=path.name):
        read_image(path)


@pytest.mark.parametrize(("content", "cause"), [(None, "No such file"), (b"", "empty"), (b"<html>", "not a JPEG")])
@pytest.mark.parametrize("read", [read_image, image_size])
def test_what_is_no_image_is_named_with_the_cause(tmp_path, read, content, cause):
    if content is not None:
        (tmp_path / "a.jpg").write_bytes(content)
    with pytest.raises(InputError, match=rf"a\.jpg.*{cause}"):
        read(tmp_path / "a.jpg")


@pytest.mark.parametrize("side", [13_000, 60_000])
@pytest.mark.parametrize(("suffix", "layout"), [(".jpg", ">HH"), (".bmp", "<ii")])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, suffix, layout, side):
    path = tmp_path / f"a{suffix}"
    write_image(path, quarters(48, 48))
    path.write_bytes(path.read_bytes().replace(struct.pack(layout, 48, 48), struct.pack(layout, side, side), 1))
    with pytest.raises(InputError, match="over the limit of 150,000,000"):
        read_image(path)


def test_too_large_a_file_is_refused(tmp_path, monkeypatch):
    write_image(tmp_path / "a.png", quarters())
    monkeypatch.setattr(reading, "MAX_IMAGE_BYTES", 10)
    with pytest.raises(InputError, match="bytes are over the limit"):
        read_image(tmp_path / "a.png")


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(suffix=st.sampled_from(SUFFIXES), position=st.integers(0, 250), junk=st.binary(min_size=1, max_size=2))
def test_a_damaged_file_gives_pixels_of_its_stated_size_or_a_message(tmp_path_factory, suffix, position, junk):
    path = tmp_path_factory.getbasetemp() / f"damaged{suffix}"
    write_image(path, quarters())
    content = path.read_bytes()
    path.write_bytes(content[:position] + junk + content[position + len(junk) :])
    try:
        assert read_image(path).shape == (*image_size(path), 3)
    except InputError as error:
        assert path.name in str(error)


def test_arrays_in_memory():
    rgb = quarters()
    assert np.shares_memory(to_rgb(rgb), rgb)
    assert_shows(to_rgb(np.dstack([rgb, np.full_like(rgb[..., 0], 255)])), rgb)
    assert_shows(to_rgb(np.dstack([rgb, np.zeros_like(rgb[..., 0])])), rgb)
    assert_shows(to_rgb(rgb[..., ::-1]), rgb[..., ::-1])
    assert_shows(to_rgb(rgb[..., 0]), rgb[..., [0, 0, 0]])


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (quarters() / 255, "float64"),
        (quarters().transpose(2, 0, 1), r"\(3, 32, 48\)"),
        (quarters()[None], "height, width"),
        (quarters()[:0], "height, width"),
        ([[0]], "not a list"),
    ],
)
def test_what_is_no_image_in_memory_is_refused(image, cause):
    with pytest.raises(InputError, match=cause):
        to_rgb(image)


def test_finding_images(tmp_path):
    for name in ["set/b.JPG", "set/a/c.png", "set/.d.jpg", "set/__MACOSX/e.jpg", "set/f.txt", "other/g.bmp"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    folder = tmp_path / "set"
    (folder / "linked").symlink_to(tmp_path / "other")
    (folder / "a/loop").symlink_to(tmp_path)
    assert find_images(folder) == [folder / "a/c.png", folder / "b.JPG", folder / "linked/g.bmp"]
