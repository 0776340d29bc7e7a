"""The one path from an image to boxes: place, run, decode, merge, map back."""

import math
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, Unpack

import numpy as np

from detector.coding.decoding import Output
from detector.core import boxes as geometry
from detector.core.card import ModelCard, Size
from detector.core.checking import checked, plain
from detector.core.detections import Detections, Origin
from detector.core.errors import InputError
from detector.core.images import read_image, read_reduced, to_rgb
from detector.core.keys import ResultKeys
from detector.core.parallel import batched, map_ahead
from detector.core.pictures import FilePicture, HeldPicture
from detector.core.placement import Placement, scaled
from detector.core.unknown_keys import our_name, unknown_key
from detector.runtime.backends.base import Backend
from detector.runtime.io.sources import Source, one_image, sources_of
from detector.runtime.io.streaming import Streaming
from detector.runtime.options import Plan, PredictOptions, StreamOptions
from detector.runtime.postprocessing import tiling
from detector.runtime.postprocessing.merging import fuse, merge
from detector.runtime.postprocessing.readers import build_reader

if TYPE_CHECKING:
    from PIL.Image import Image

ImageLike: TypeAlias = "str | os.PathLike[str] | np.ndarray | Image"
LOADING_KEYS = ("image_size", "threads", "class_names")
OPTION_NAMES = [field.name for field in fields(PredictOptions)]
# Below this scale a JPEG is shrunk while it is decoded. Above it the gain is small, and not worth
# a file's boxes differing in the last digits from those of the same pixels in an array.
REDUCE_BELOW = 0.25
VIEW_CONFIDENCE = 0.25  # times the threshold: a view's weak vote still counts in the mean over views


@dataclass(frozen=True)
class Frame:
    """An image's pixels, perhaps already shrunk, and the size in which its boxes are wanted."""

    pixels: np.ndarray
    size: Size


def read_frame(path: Path, card: ModelCard) -> Frame:
    """An image file, in as much detail as the model's whole view needs."""

    def scale_for(height: int, width: int) -> float:
        scale = Placement.fit((height, width), card.image_size, card.resize).scale
        return scale if scale <= REDUCE_BELOW else 1.0

    return Frame(*read_reduced(path, scale_for, card.pixel_range))


class Predictor:
    """A loaded model, as `detector.load` gives it. One instance may be called from several threads."""

    def __init__(self, backend: Backend, card: ModelCard, name: str = "The model") -> None:
        self.backend = backend
        self.card = card
        self._name = name
        self._reader = build_reader(card, backend.channels_last)
        self._last_plan: tuple[str, Plan] | None = None  # and the options that it is for

    @property
    def class_names(self) -> list[str]:
        """The name of each class id."""
        return list(self.card.class_names)

    @property
    def image_size(self) -> Size:
        """The height and width of the network's input."""
        return self.card.image_size

    @cached_property
    def streaming(self) -> "Predictor":
        """The same model, for two threads at once: one decodes and merges while the other is in the network."""
        return Predictor(self.backend.for_two_callers(), self.card, self._name)

    def predict(self, image: ImageLike, **options: Unpack[ResultKeys]) -> Detections:
        """Find the objects in one image.

        Args:
            image: A file's path or URL, a PIL image, or an RGB or grey array of uint8 or uint16.
            **options: The keys of `detector predict` that shape a result, such as `confidence`, `classes` and `tile`.

        Returns:
            The boxes in the image's pixels, with their scores and classes, best first.

        Example:
            >>> model = detector.load("best.onnx")
            >>> found = model.predict("street.jpg", confidence=0.4, classes=["person"])
            >>> for each in found:
            ...     print(each.name, each.score, each.box)
        """
        plan = self._plan_for(options)
        frame, origin = self.read(image, plan)
        return self.detect([frame], plan)[0].with_origin(origin)

    def predict_all(self, images: Iterable[ImageLike], **options: Unpack[ResultKeys]) -> Iterator[Detections]:
        """Find the objects in each image in turn, in batches and in constant memory.

        Args:
            images: Anything that `predict` takes, in a list or a generator, which may reuse its buffer.
                An image by itself counts as a list of one.
            **options: As for `predict`.

        Returns:
            An iterator with one result for each image, in their order.

        Example:
            >>> for found in model.predict_all(sorted(Path("photos").glob("*.jpg"))):
            ...     print(len(found))
        """
        plan = self._plan_for(options)

        def detect(batch: list[Any]) -> list[Detections]:
            frames, origins = zip(*(self.read(image, plan) for image in batch), strict=True)
            return list(map(Detections.with_origin, self.streaming.detect(frames, plan), origins))

        return self._in_batches(detect, map(self._taken, [images] if _is_one_image(images) else images), plan)

    def predict_stream(
        self,
        source: str | os.PathLike[str] | int,
        track: bool = False,
        timeout: float | None = None,
        reconnect: float | None = None,
        **options: Unpack[ResultKeys],
    ) -> Generator[Detections, None, None]:
        """Find the objects in each frame of a video or a camera, in constant memory.

        A live source gives its newest frame each time, and a recording gives every frame. Leaving the loop releases
        the source. If the iterator is kept in a variable, call its `close`.

        Args:
            source: A video, an image, a folder, a glob, a URL, or a camera's number or device.
            track: Give each object an id, in `track_ids`, that it keeps from frame to frame.
            timeout: The seconds to wait for a URL to answer, or for its next frame. By default, 10.
            reconnect: The seconds for which to keep trying a camera that was lost. By default, without end.
            **options: As for `predict`.

        Returns:
            An iterator of results, each with its `image`, `frame` and `time`. If a file cannot be read, the others
            are done before it raises `InputError`.

        Example:
            >>> for found in model.predict_stream("rtsp://camera.local/live", track=True):
            ...     print(found.time, found.names, found.track_ids)
        """
        if not isinstance(source, str | os.PathLike | int):
            raise InputError("predict_stream takes a path, a URL or a camera's number. For images, use predict_all.")
        plan = self._plan_for(options)
        streamed = checked(plain({"track": track, "timeout": timeout, "reconnect": reconnect}), StreamOptions)
        return Streaming(self, plan, streamed, sources_of(plain(source), streamed)[0]).detections()

    def plan(self, options: PredictOptions) -> Plan:
        return Plan.of(options, self.card, fixed_shape=self.backend.fixed_size is not None)

    def _plan_for(self, options: Mapping[str, Any]) -> Plan:
        """A loop asks for the same plan each time, and checking its options can take longer than NMS."""
        asked, last = repr(plain(options)), self._last_plan
        if not last or last[0] != asked:
            last = self._last_plan = asked, self.plan(_checked_options(options))
        return last[1]

    def stream(self, images: Iterable[Any], plan: Plan) -> Iterator[Detections]:
        """As `predict_all`, but the results hold only their boxes."""

        def detect(batch: list[Any]) -> list[Detections]:
            return self.streaming.detect([self.frame(image, plan) for image in batch], plan)

        return self._in_batches(detect, map(self._taken, images), plan)

    def _in_batches(
        self, detect: Callable[[list[Any]], list[Detections]], images: Iterable[Any], plan: Plan
    ) -> Iterator[Detections]:
        batch_size = 1 if plan.tile else self.streaming.backend.batch_size  # set up here, and not in both threads
        for found in map_ahead(detect, batched(images, batch_size), threads=2):
            yield from found

    def _taken(self, image: Any) -> Any:
        """Images wait their turn, and by then a generator may have put the next one in the same buffer."""
        if isinstance(image, Frame | str | os.PathLike):
            return image
        return to_rgb(image.copy() if isinstance(image, np.ndarray) else image, self.card.pixel_range)

    def read(self, image: "ImageLike | Source", plan: Plan) -> tuple[Frame, Origin]:
        """An image's frame, and what its result will know of it."""
        names, pixel_range = self.card.class_names, self.card.pixel_range
        source = one_image(image) if isinstance(image, str | os.PathLike) else image
        if not isinstance(source, Source):
            frame = self.frame(image, plan)
            return frame, Origin(names, HeldPicture(frame.pixels))
        try:
            if source.url:  # its download will be gone by the time that the result's image is wanted
                frame = self.frame(read_image(source.path, pixel_range), plan)
                return frame, Origin(names, HeldPicture(frame.pixels), str(source))
            return self.frame(source.path, plan), Origin(names, FilePicture(source.path, pixel_range), str(source))
        except InputError as error:
            raise InputError(source.explain(error)) from None

    def frame(self, image: Any, plan: Plan) -> Frame:
        if isinstance(image, Frame):
            return image
        if not isinstance(image, str | os.PathLike):
            pixels = to_rgb(image, self.card.pixel_range)
        elif plan.tile:
            pixels = read_image(Path(image), self.card.pixel_range)
        else:
            return read_frame(Path(image), self.card)
        if plan.tile:
            self._tiles(pixels.shape[:2], plan)  # an image that needs too many fails here, and not with its whole batch
        return Frame(pixels, pixels.shape[:2])

    def detect(self, frames: Sequence[Frame], plan: Plan) -> list[Detections]:
        placements = [Placement.fit(frame.size, self.card.image_size, self.card.resize) for frame in frames]
        found = self._on_placements([frame.pixels for frame in frames], placements, plan)
        if plan.tile:
            found = [self._add_tiles(*parts, plan) for parts in zip(frames, found, strict=True)]
        return found

    def candidates(self, canvases: Sequence[np.ndarray], thresholds: np.ndarray) -> list[Detections]:
        """Each canvas's boxes before merging, in its own pixels."""
        found = []
        for batch in batched(canvases, self.backend.batch_size):
            outputs = self.backend.run(np.stack(batch) if len(batch) > 1 else batch[0][None])
            require_numbers(next(iter(outputs.values())), self._name)  # loading checks them all
            found += [self.decode(outputs, index, thresholds) for index in range(len(batch))]
        return found

    def decode(self, outputs: dict[str, Output], index: int, thresholds: np.ndarray) -> Detections:
        """The candidates of one image of a batch that pass their class's threshold."""
        own = {name: output.holding(output.stored[index]) for name, output in outputs.items()}
        return _passing(self._reader.read(own, float(thresholds.min())), thresholds)

    def _on_placements(
        self, images: Sequence[np.ndarray], placements: Sequence[Placement], plan: Plan
    ) -> list[Detections]:
        canvases = [placement.paint(pixels) for pixels, placement in zip(images, placements, strict=True)]
        if plan.views:
            merged = self._on_views(canvases, plan)
        else:
            merged = [merge(each, plan.merging, plan.methods) for each in self.candidates(canvases, plan.thresholds)]
        return [_mapped_back(found, placement) for found, placement in zip(merged, placements, strict=True)]

    def _on_views(self, canvases: Sequence[np.ndarray], plan: Plan) -> list[Detections]:
        thresholds = np.where(plan.unmerged | (plan.thresholds > 1), plan.thresholds, VIEW_CONFIDENCE * plan.thresholds)
        by_view = []
        for view in plan.views:
            placement = view.placement(self.card.image_size, self.backend.fixed_size is not None)
            found = self.candidates([view.paint(canvas, placement) for canvas in canvases], thresholds)
            by_view.append([each.with_boxes(view.undo(each.boxes, placement)) for each in found])
        return [_fused(views, plan) for views in zip(*by_view, strict=True)]

    def _tiles(self, size: Size, plan: Plan) -> tuple[np.ndarray, float]:
        """Their windows, and their scale."""
        canvas = self.card.image_size
        scale = plan.tile_scale or tiling.default_scale(Placement.fit(size, canvas, self.card.resize).scale)
        return tiling.tile_windows(size, canvas, scale), scale

    def _add_tiles(self, frame: Frame, whole_view: Detections, plan: Plan) -> Detections:
        (windows, scale), canvas = self._tiles(frame.size, plan), self.card.image_size
        if not len(windows):
            return whole_view
        width, height = geometry.sizes(windows[0]).tolist()
        content = np.minimum(scaled((height, width), scale), canvas).tolist()
        placement = Placement.centred((height, width), tuple(content), canvas)
        tiles = []
        for batch in batched(windows.tolist(), self.backend.batch_size):
            crops = [frame.pixels[top:bottom, left:right] for left, top, right, bottom in batch]
            tiles += self._on_placements(crops, [placement] * len(crops), plan)
        # Each tile is merged already: what is left are the objects that two tiles both saw.
        stitched = tiling.stitch(tiles, windows, whole_view, frame.size, plan.merging.max_detections)
        return merge(stitched, plan.merging, ["none" if unmerged else "nms" for unmerged in plan.unmerged])


def require_numbers(output: Output, model_name: str) -> None:
    """NaN passes no threshold, so a broken model would seem to find nothing."""
    if output.stored.dtype.kind == "f" and math.isnan(output.stored.max(initial=0)):
        raise InputError(f"{model_name} computes NaN in place of numbers: its weights are damaged, or overflow.")


def _is_one_image(images: object) -> bool:
    if isinstance(images, np.ndarray) and images.dtype.kind in "uif":
        return images.ndim == 2 or (images.ndim == 3 and images.shape[2] <= 4)
    return isinstance(images, str) or not (isinstance(images, Iterable) or hasattr(images, "__getitem__"))


def _checked_options(options: Mapping[str, Any]) -> PredictOptions:
    for name in options:
        if name not in OPTION_NAMES:
            at_loading = our_name(name, LOADING_KEYS) or (name in LOADING_KEYS and name)
            if at_loading:
                raise InputError(f"Unknown option '{name}'. Give it as detector.load(model, {at_loading}=...).")
            raise unknown_key(name, OPTION_NAMES, f"Choose from: {', '.join(OPTION_NAMES)}.", "option")
    if isinstance(options.get("classes"), str | int):
        options = {**options, "classes": [options["classes"]]}
    return checked(plain(options), PredictOptions)


def _fused(views: Sequence[Detections], plan: Plan) -> Detections:
    """One image's boxes from each view's candidates. A class with merge=none keeps those of every view."""
    unmerged = plan.unmerged
    merged = [merge(view[~unmerged[view.class_ids]], plan.merging, plan.methods) for view in views]
    fused = _passing(fuse(merged, plan.merging), plan.thresholds)
    kept = [view[unmerged[view.class_ids]] for view in views]
    return Detections.concatenate([fused, *kept]).best(plan.merging.max_detections)


def _passing(found: Detections, thresholds: np.ndarray) -> Detections:
    x1, y1, x2, y2 = found.boxes.T
    return _where(found, (found.scores >= thresholds[found.class_ids]) & (x2 > x1) & (y2 > y1))


def _where(found: Detections, keep: np.ndarray) -> Detections:
    return found if keep.all() else found[keep]


def _mapped_back(found: Detections, placement: Placement) -> Detections:
    found = found.with_boxes(geometry.clip(placement.to_image(found.boxes), *placement.image))
    return _where(found, geometry.areas(found.boxes) > 0)  # a box on the padding alone clips to nothing
