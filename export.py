"""`python export.py model=best.ckpt` is `detector export model=best.ckpt`."""

from detector.cli.main import run

if __name__ == "__main__":
    run("export")
