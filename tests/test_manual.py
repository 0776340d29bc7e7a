"""The manual's code blocks run, its commands have real keys, and its links lead somewhere."""

import functools
import itertools
import re
import shlex
import shutil
import signal
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

import detector
from detector.api.config import Composer
from detector.cli.main import main
from detector.core.detections import Detection
from detector.core.images import read_image
from detector.datasets.generated import write_shapes
from detector.models.checkpoint import read_checkpoint, write_checkpoint
from detector.runtime.predictor import Predictor
from tests.exporters import writing
from tests.runtime import cameras

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
INSTALLERS = ("pip", "make")  # the only lines that are not run, because they need the network
CAMERA = "rtsp://user:password@camera.local/live"
FRAMES_BEFORE_CTRL_C = 5


@pytest.fixture
def readers_folder(trained, tmp_path, monkeypatch):
    """The files that the pages suppose, with circles for people. Runs are cut to one epoch."""
    monkeypatch.chdir(tmp_path)
    dataset = write_shapes(Path("my-dataset"), {"train": 32, "val": 40}, seed=3)
    index = dataset / "data.yaml"
    index.write_text(index.read_text().replace("circle", "person"))
    photos = shutil.copytree(write_shapes(Path("unseen"), {"val": 3}, seed=4) / "images" / "val", "photos")
    shutil.copy(min(Path(photos).iterdir()), "photo.jpg")

    start = read_checkpoint(trained("yolox").best)
    card = replace(start.card, class_names=("person", *start.card.class_names[1:]))
    write_checkpoint(Path("yolox-nano"), card, start.description, start.network())  # a file wins over the download

    monkeypatch.setattr(detector, "train", functools.partial(detector.train, epochs=1))
    monkeypatch.setattr("detector.api.export.Converter", lambda: nullcontext(SimpleNamespace(convert=writing.convert)))


@pytest.fixture
def camera_url(readers_folder, monkeypatch):
    """A camera on loopback that shows the photo. Each viewer presses Ctrl-C after a few frames."""
    camera, photo, frames = cameras.WebCamera(), read_image(Path("photo.jpg"))[..., ::-1], {}
    monkeypatch.setattr(cameras, "numbered_frame", lambda _: photo)

    def detect(*arguments, detect=Predictor.detect):
        for viewer in list(camera.viewers):
            if next(frames.setdefault(viewer, itertools.count())) == FRAMES_BEFORE_CTRL_C:
                signal.raise_signal(signal.SIGINT)
        return detect(*arguments)

    monkeypatch.setattr(Predictor, "detect", detect)
    yield camera.url("live")
    camera.close()


def command_lines(block):
    return [words for line in block.replace("\\\n", "").splitlines() if (words := shlex.split(line, comments=True))]


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_the_code_blocks_run_in_order_and_write_what_the_page_says(page, camera_url):
    text, variables = (ROOT / page).read_text(), {}
    for language, block in BLOCK.findall(text.replace(CAMERA, camera_url)):
        assert language in ("sh", "python")
        if language == "python":
            with suppress(KeyboardInterrupt) if camera_url in block else nullcontext():
                exec(compile(block, page, "exec"), variables)
            continue
        for program, *words in command_lines(block):
            assert program in INSTALLERS or (program == "detector" and main(words) == 0), words

    assert len(variables["found"]) > 0
    promised = re.findall(r"`(runs/[^`]+)`", BLOCK.sub("", text))
    assert promised and [path for path in promised if not Path(path).exists()] == []


@functools.cache
def keys_of(command):
    composer = Composer(command)
    return {*composer.key_names(), *composer.groups}


def test_every_command_on_any_page_has_only_keys_that_exist():
    """A dotted key is known by its section, since its options depend on the part that is chosen."""
    unknown = []
    for text in (page.read_text() for page in PAGES):
        blocks = [block for language, block in BLOCK.findall(text) if language == "sh"]
        quoted = re.findall(r"`(detector \w+ [^`]+)`", BLOCK.sub("", text))
        for program, *words in command_lines("\n".join(blocks + quoted)):
            if program == "detector" and "--config-dir" not in words:  # that folder may add keys of the reader's own
                keys = [re.split("[.=]", word)[0] for word in words if "=" in word]
                unknown += [(words, key) for key in keys if key not in keys_of(words[0])]
    assert unknown == []


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)$", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_reference_has_every_public_name():
    in_code = " ".join(re.findall(r"`([^`]+)`", BLOCK.sub("", (ROOT / "docs" / "python.md").read_text())))
    members = {*dir(Detection), *detector.Detections.__annotations__}
    public = {*detector.__all__, *(name for name in members if not name.startswith("_"))}
    assert public - set(re.findall(r"\w+", in_code)) == set()
