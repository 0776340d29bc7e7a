"""`python train.py head=yolo` is `detector train head=yolo`."""

from detector.cli.main import run

if __name__ == "__main__":
    run("train")
