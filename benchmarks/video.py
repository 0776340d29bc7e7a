"""Video with tracking beside the peer's `track`, with YOLO11n as ONNX: python benchmarks/video.py DATA

Each side runs its own export of the same weights, at the same size. Run it on an idle machine.
"""

import shutil
from pathlib import Path

import cv2
from compare import OURS, in_turns, peer
from harness import Bench, header, parse_arguments, row

SCENES, FRAMES_IN_A_SCENE = 10, 30


def panning_video(bench: Bench, width: int, height: int) -> Path:
    file = bench.work / f"pan-{height}.mp4"
    if not file.exists():
        writer = cv2.VideoWriter(str(file), cv2.VideoWriter.fourcc(*"mp4v"), 30, (width, height))
        for photo in sorted((bench.data / "coco-calibration").glob("*.jpg"))[:SCENES]:
            scene = cv2.resize(cv2.imread(str(photo)), (width + 3 * FRAMES_IN_A_SCENE, height + FRAMES_IN_A_SCENE))
            for step in range(FRAMES_IN_A_SCENE):
                writer.write(scene[step : step + height, 3 * step : 3 * step + width].copy())
        writer.release()
    return file


def exports(bench: Bench, size: int) -> tuple[Path, str]:
    ours = bench.export(f"coco-{size}.onnx", bench.yolo11n, f"image_size={size}", f"data={bench.data}/coco-calibration")
    weights = shutil.copy(bench.yolo11n, bench.work / f"peer-coco-{size}.pt")  # it exports beside them
    return ours[2], peer(bench, f"coco-{size}", "--size", size, "export", weights, "", "--format", "onnx").printed(
        "model"
    )


def compare(bench: Bench, size: int, video: Path, is_drawn: bool) -> None:
    (our_file, their_file), name = exports(bench, size), f"track-{size}-{video.stem}-{is_drawn}"
    our_output, their_output = ([bench.work / name], ["--save", bench.work / f"peer-{name}"]) if is_drawn else ([], [])
    ours, theirs = in_turns(
        lambda turn: bench.measure(f"{name}-{turn}", *OURS, "track", our_file, video, *our_output),
        lambda turn: peer(bench, f"{name}-{turn}", "--size", size, "track", their_file, video, *their_output),
        key=lambda each: each.printed("fps"),
    )
    cells = [f"{each.printed('fps'):.1f} ({each.printed('cpu_ms'):.0f})" for each in (ours, theirs)]
    ratios = ours.printed("fps") / theirs.printed("fps"), theirs.printed("cpu_ms") / ours.printed("cpu_ms")
    row(video.stem, size, "yes" if is_drawn else "no", *cells, "{:.1f}× ({:.1f}×)".format(*ratios))


def tracking(bench: Bench) -> None:
    header("Video", "Input", "Drawn", "detector: frames/s (CPU ms a frame)", "Peer", "Ratio")
    for frame, size in (((640, 360), 320), ((1280, 720), 320), ((1280, 720), 640)):
        for is_drawn in (False, True):
            compare(bench, size, panning_video(bench, *frame), is_drawn)


if __name__ == "__main__":
    bench, _ = parse_arguments(__doc__, ["tracking"])
    tracking(bench)
