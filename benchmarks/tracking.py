"""IDF1 and cost of the tracker, on generated clips with known identities: python benchmarks/tracking.py [MODEL]

MODEL is a checkpoint of the built-in shapes. With it, clips are also filmed and run through `predict_stream`: first
by the model as it is, and then after a minute's fine-tuning on shapes that overlap, which the built-in ones never do.
The tracker's numbers were fitted on other clips than these.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
from harness import header, row

sys.path.append(str(Path(__file__).resolve().parents[1]))

import detector
from detector.core.boxes import sizes
from detector.core.images import write_image
from detector.runtime.predictor import Predictor
from detector.runtime.tracking import Tracker
from tests.runtime import crossings
from tests.runtime.crossings import FILMED, OPEN, Scene, Truth

SEEDS = range(10)


def simulated() -> None:
    header("Simulated boxes", "Mean IDF1", "Lowest", "Counted", "Objects", "CPU ms a frame")
    for title, scene in crossings.SCENES.items():
        scores, counted, objects, costs = [], 0, 0, []
        for seed in SEEDS:
            random, tracker = np.random.default_rng(seed), Tracker(np.full(crossings.CLASSES, 0.25))
            truths = list(crossings.truths(scene, seed))
            boxes = [crossings.detected(truth, scene, random) for truth in truths]
            started = time.thread_time()
            tracked = [tracker.update(found, truth.time) for found, truth in zip(boxes, truths, strict=True)]
            costs.append(1000 * (time.thread_time() - started) / len(truths))
            scores.append(crossings.idf1(zip(truths, tracked, strict=True)))
            counted += sum(tracker.counts.values())
            objects += int((sum(truth.visible > 0.6 for truth in truths) > 1).sum())
        row(title, *summary(scores), counted, objects, f"{statistics.median(costs):.2f}")


def through_a_model(checkpoint: Path, work: Path) -> None:
    tuned = work / "tuned"
    if not (tuned / "best.ckpt").exists():
        detector.train(data=overlapping_shapes(work / "data"), weights=checkpoint, epochs=8, out=tuned)
    models = {}
    for title, source in {"as given": checkpoint, "fine-tuned": tuned}.items():
        file = detector.export(model=source, parity=False, out=work / f"{title}.onnx")
        models[title] = detector.load(file, threads=1)
    clips = {
        "Three cross in the open": (OPEN, [list(crossings.swapping_sides(seed)) for seed in SEEDS]),
        "Four bounce around a pillar": (FILMED, [list(crossings.truths(FILMED, seed)) for seed in SEEDS]),
    }
    header("Filmed clips", "Model", "Mean IDF1", "Lowest")
    for clip_title, (scene, each_clip) in clips.items():
        for title, model in models.items():
            row(clip_title, title, *summary([filmed_idf1(model, truths, scene, work) for truths in each_clip]))


def filmed_idf1(model: Predictor, truths: list[Truth], scene: Scene, work: Path) -> float:
    video = cv2.VideoWriter(str(work / "clip.avi"), cv2.VideoWriter.fourcc(*"MJPG"), scene.rate, scene.size[::-1])
    for truth in truths:
        video.write(crossings.filmed(truth, scene)[..., ::-1])
    video.release()
    return crossings.idf1(zip(truths, model.predict_stream(work / "clip.avi", track=True), strict=True))


def overlapping_shapes(root: Path) -> Path:
    for split, seeds in {"train": range(1000, 1600), "val": range(2000, 2030)}.items():
        for kind in ("images", "labels"):
            (root / kind / split).mkdir(parents=True, exist_ok=True)
        for seed in seeds:
            truth = next(crossings.truths(FILMED, seed))
            boxes = truth.boxes / np.tile(FILMED.size[::-1], 2)
            labels = np.column_stack([truth.class_ids, (boxes[:, :2] + boxes[:, 2:]) / 2, sizes(boxes)])
            write_image(root / "images" / split / f"{seed}.jpg", crossings.filmed(truth, FILMED))
            np.savetxt(root / "labels" / split / f"{seed}.txt", labels[truth.visible > 0.3], "%g")
    (root / "data.yaml").write_text("train: images/train\nval: images/val\nnames: [circle, square, triangle]\n")
    return root


def summary(scores: list[float]) -> Iterable[str]:
    return (f"{figure:.3f}" for figure in (statistics.fmean(scores), min(scores)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path, nargs="?")
    parser.add_argument("--work", type=Path, default=Path("runs/benchmarks/tracking"))
    arguments = parser.parse_args()
    simulated()
    if arguments.model:
        through_a_model(arguments.model, arguments.work)
