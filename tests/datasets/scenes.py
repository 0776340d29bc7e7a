"""Unsplit YOLO datasets of distinct pictures, copies and video clips."""

import cv2
import numpy as np

CLASSES = ["cat", "dog", "fox"]


def scene(seed, shift=0):
    """A smooth random landscape, seen through a window that `shift` pans by 1% of its width."""
    coarse = np.random.default_rng(seed).integers(0, 256, (8, 40, 3), np.uint8)
    return cv2.resize(coarse, (500, 80), interpolation=cv2.INTER_CUBIC)[:, shift : shift + 100].copy()


def still_frame(index):
    """One background, with a small object somewhere on it."""
    pixels = scene(0)
    left, top = np.random.default_rng(index).integers(0, (96, 76))
    pixels[top : top + 4, left : left + 4] = index % 256
    return pixels


def put(root, name, pixels, class_id=0):
    """An image with one box, or with none if `class_id` is None."""
    path = root / name
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), pixels)
    path.with_suffix(".txt").write_text("" if class_id is None else f"{class_id} 0.5 0.5 0.4 0.4\n")
    (root / "classes.txt").write_text("\n".join(CLASSES))
    return path


def put_scenes(root, seeds, folder="."):
    for seed in seeds:
        put(root, f"{folder}/{seed}.jpg", scene(seed), seed % len(CLASSES))
    return root


def move(image, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    image.with_suffix(".txt").rename(target.with_suffix(".txt"))
    return image.rename(target)


def save_anew(image):
    """Larger, and as a PNG."""
    cv2.imwrite(str(image.with_suffix(".png")), cv2.resize(cv2.imread(str(image)), None, fx=1.5, fy=1.5))
    image.unlink()
