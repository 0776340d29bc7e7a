import io
import itertools
import pickle
import shutil
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis.strategies import integers, lists, tuples
from PIL import Image

from detector import Detections, InputError
from detector.core import boxes as geometry
from detector.core import pictures
from detector.core.detections import Origin
from detector.core.drawing import class_colour, draw_boxes
from detector.core.images import read_image, write_image
from detector.core.pictures import FilePicture, HeldPicture
from detector.core.tag_layout import TagLayout

PIXELS = np.random.default_rng(0).integers(0, 100, (120, 160, 3), np.uint8)


def result(picture=None):
    boxes = np.array([[10.5, 30, 50, 60.2], [70, 40, 160, 120], [0, 90, 20, 110]], np.float32)
    origin = Origin(("cat", "dog"), picture, "yard.mp4", 12, 0.4)
    return Detections(boxes, np.array([0.9, 0.6, 0.3], np.float32), np.array([1, 0, 1]), np.array([7, 2, 5]), origin)


@pytest.mark.parametrize(
    ("selection", "ids"),
    [
        (np.array([True, False, True]), [7, 5]),
        ([False, True, False], [2]),
        ([2, 0], [5, 7]),
        ([], []),
        (slice(1, None), [2, 5]),
        (-1, [5]),
        (np.int64(1), [2]),
    ],
)
def test_a_selection_keeps_names_ids_and_image(selection, ids):
    chosen = result(HeldPicture(PIXELS))[selection]
    assert chosen.track_ids.tolist() == ids and chosen.names == ["cat" if id_ == 2 else "dog" for id_ in ids]
    assert chosen.image is PIXELS and (chosen.frame, chosen.time, len(chosen.crops())) == (12, 0.4, len(ids))


def test_iteration_gives_single_objects():
    seen = [(each.name, each.class_id, each.track_id, round(each.score, 2), each.box[2]) for each in result()]
    assert seen == [("dog", 1, 7, 0.9, 50), ("cat", 0, 2, 0.6, 160), ("dog", 1, 5, 0.3, 20)]
    with pytest.raises(IndexError):
        result()[3]
    with pytest.raises(TypeError, match="To keep one class"):
        result()["dog"]


def test_repr_is_short_and_readable():
    assert repr(result()[:2]).splitlines() == [
        "Detections: 1 dog, 1 cat (yard.mp4, frame 12, 0.40 s)",
        "  #7 dog 0.90 at [10, 30, 50, 60]",
        "  #2 cat 0.60 at [70, 40, 160, 120]",
    ]
    assert repr(result()[[0] * 300]).endswith("and 290 more") and repr(Detections.empty()) == "Detections: nothing"


def test_drawings_and_crops_leave_the_image_alone():
    found = result(HeldPicture(PIXELS.copy()))
    drawn, crop = found.draw(), found.crops()[0]
    assert tuple(drawn[100, 70]) == class_colour(0) and np.array_equal(crop, PIXELS[30:61, 10:50])
    crop[:] = 0
    assert np.array_equal(found.image, PIXELS)
    assert np.array_equal(Image.open(io.BytesIO(found._repr_png_())), drawn)
    assert np.array_equal(pickle.loads(pickle.dumps(found)).draw(), drawn)


def test_a_result_without_an_image_asks_for_one():
    assert result().image is None and result()._repr_png_() is None
    assert result().draw(PIXELS).shape == PIXELS.shape
    with pytest.raises(InputError, match=r"draw\(image\)"):
        result().draw()


def test_save_replaces_only_its_own_files(tmp_path):
    write_image(source := tmp_path / "source.png", PIXELS)
    found, path = result(FilePicture(source)), tmp_path / "new" / "drawn.png"
    for _ in range(2):
        found.save(path)
        assert np.array_equal(read_image(found[:1].save(path)), found[:1].draw())
        shutil.rmtree(path.parent)
    with pytest.raises(InputError, match="not replaced"):
        found.save(source)
    with pytest.raises(InputError, match=r"\.png"):
        found.save(tmp_path / "drawn.txt")
    assert np.array_equal(read_image(source), PIXELS)


def test_a_file_is_read_when_it_is_wanted_and_only_if_unchanged(tmp_path):
    write_image(path := tmp_path / "a.png", PIXELS)
    first, second, third = (result(FilePicture(path)) for _ in range(3))
    decoded = weakref.ref(first.image)
    assert np.array_equal(second.image, PIXELS) and decoded() is None
    write_image(path, PIXELS[:50])
    with pytest.raises(InputError, match="has changed"):
        third.draw()


def test_held_frames_are_bounded_and_go_with_their_results(monkeypatch):
    monkeypatch.setattr(pictures, "MOST_HELD_BYTES", 20 * PIXELS.nbytes)
    kept = result(HeldPicture(PIXELS))
    for _ in range(50):
        passing = weakref.ref(result(HeldPicture(PIXELS.copy())).image)
    assert kept.image is PIXELS and passing() is None
    newer = [result(HeldPicture(PIXELS.copy())) for _ in range(20)]
    assert newer[0].image is not None and len(kept) == 3
    with pytest.raises(InputError, match="image is gone"):
        kept.draw()


@given(lists(tuples(integers(-20, 200), integers(-20, 100), integers(1, 80), integers(5, 90)), min_size=1, max_size=40))
def test_tags_lie_in_the_image_and_never_on_each_other(tags):
    layout, placed = TagLayout(100, 200, 13), []
    for x, y, side, width in tags:
        if place := layout.place((x, y, x + side, y + side), width):
            placed.append([*place, place[0] + width, place[1] + 13])
    placed = np.array(placed)
    assert np.array_equal(geometry.clip(placed, 100, 200), placed)
    assert not np.triu(geometry.intersections(placed, placed), 1).any()


def test_boxes_in_one_place_all_show_their_whole_tags():
    def tag_pixels(class_ids):
        boxes = np.tile([100, 100, 200, 200], (len(class_ids), 1))
        labels = ["label"] * len(class_ids)
        drawn = draw_boxes(np.zeros((300, 300, 3), np.uint8), boxes, np.array(class_ids), labels)
        return [(drawn == class_colour(id_)).all(axis=2).sum() for id_ in class_ids]

    alone = tag_pixels([0])[0] - 400  # less its outline
    assert all(one == other == alone for one, other in itertools.pairwise(tag_pixels(range(6))[1:]))
