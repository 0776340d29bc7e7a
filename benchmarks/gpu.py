"""Time training on a CUDA GPU, with and without the CUDA graph and beside the peer: python benchmarks/gpu.py DATA"""

from compare import FINE_TUNING, OURS, our_training, peer_map, peer_training
from harness import Bench, header, parse_arguments, row

DATASET = "cards"


def steps(bench: Bench) -> None:
    header("Steps", "Images/s at batch 16", "mAP50-95")
    for kind in ("replayed", "eager"):
        run = bench.measure(f"gpu-{kind}", *OURS, "steps", bench.data / DATASET, bench.work / f"gpu-{kind}", kind)
        row(kind, f"{run.printed('images_per_s'):.0f}", f"{run.printed('map'):.3f}")


def peer(bench: Bench) -> None:
    header("Run", "mAP50-95", "Seconds", "Images/s at batch 16")
    epochs = FINE_TUNING[DATASET][0]
    ours, score, _ = our_training(bench, DATASET, epochs)
    row(f"`weights=yolo11n epochs={epochs}`", f"{score:.3f}", f"{ours.seconds:.1f}", "")
    theirs = peer_training(bench, DATASET)
    rate = theirs.printed("images_per_s")
    row("Peer, 30 epochs", f"{peer_map(bench, DATASET):.3f}", f"{theirs.seconds:.1f}", f"{rate:.0f}")


if __name__ == "__main__":
    parts = {"steps": steps, "peer": peer}
    bench, chosen = parse_arguments(__doc__, list(parts))
    for name in chosen:
        parts[name](bench)
