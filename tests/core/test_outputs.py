import errno
import os
import pickle
import shutil

import pytest

from detector import InputError
from detector.core.images import find_images
from detector.core.outputs import NameTaken, Outputs


def visible(folder):
    return {each.name: each.read_text() for each in folder.iterdir() if each.name != ".detector"}


def test_our_own_file_is_replaced_by_a_later_command_even_in_a_copied_folder(tmp_path):
    Outputs(tmp_path / "a").write_text(tmp_path / "a/labels/1.txt", "old")
    copy = shutil.copytree(tmp_path / "a", tmp_path / "b", copy_function=shutil.copy)
    pickle.loads(pickle.dumps(Outputs(copy))).write_text(copy / "labels/1.txt", "new")
    assert visible(copy / "labels") == {"1.txt": "new"}


def test_a_file_that_is_written_again_and_again_stays_ours_and_its_record_stops_growing(tmp_path):
    outputs, path, sizes = Outputs(tmp_path / "a"), tmp_path / "a/latest.txt", []
    for number in range(100, 180):
        outputs.write_text(path, str(number))
        sizes.append(sum(each.stat().st_size for each in (tmp_path / "a/.detector").iterdir()))
    assert sizes[-1] == sizes[40]
    copy = shutil.copytree(tmp_path / "a", tmp_path / "b", copy_function=shutil.copy)
    assert Outputs(copy).is_ours(copy / path.name)
    path.write_text("999")
    assert not outputs.is_ours(path)


def test_a_file_that_is_the_users_or_that_they_changed_is_kept(tmp_path):
    outputs, theirs, corrected = Outputs(tmp_path), tmp_path / "theirs.txt", tmp_path / "corrected.txt"
    theirs.write_text("theirs")
    outputs.write_text(corrected, "0 0.5")
    written = corrected.stat()
    corrected.write_text("1 0.5")
    os.utime(corrected, ns=(written.st_atime_ns, written.st_mtime_ns))
    outputs.adopt(corrected)
    for path, reason in ((theirs, "is not detector's own"), (corrected, "has changed")):
        with pytest.raises(InputError, match=f"{path.name} {reason}"):
            outputs.write_text(path, "new")
        outputs.remove(path)
    assert visible(tmp_path) == {"theirs.txt": "theirs", "corrected.txt": "1 0.5"}


def test_a_file_that_appears_while_the_draft_is_written_is_kept(tmp_path):
    path = tmp_path / "file.txt"
    with pytest.raises(InputError), Outputs(tmp_path).draft(path) as draft:
        draft.write_text("ours")
        path.write_text("theirs")
    assert visible(tmp_path) == {"file.txt": "theirs"}


def test_a_full_disk_is_named_and_leaves_the_old_file_and_no_draft(tmp_path):
    outputs, path = Outputs(tmp_path), tmp_path / "file.txt"
    outputs.write_text(path, "old")
    with pytest.raises(InputError, match=r"file\.txt: No space"), outputs.draft(path) as draft:
        draft.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert visible(tmp_path) == {"file.txt": "old"} and outputs.is_ours(path)


def test_a_ledger_line_that_was_cut_short_spoils_no_other(tmp_path):
    Outputs(tmp_path).write_text(tmp_path / "a.txt", "a")
    with (tmp_path / ".detector/written.jsonl").open("a") as ledger:
        ledger.write('\n["b.txt", 1')
    Outputs(tmp_path).write_text(tmp_path / "c.txt", "c")
    assert all(Outputs(tmp_path).is_ours(tmp_path / name) for name in ("a.txt", "c.txt"))


def test_commands_that_run_together_get_different_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert [Outputs.create(None, "train").folder.name for _ in range(3)] == ["train", "train-2", "train-3"]
    (tmp_path / "best-2.onnx.labels.txt").write_text("theirs")
    with (
        Outputs(tmp_path).new_file("best", ".onnx") as first,
        Outputs(tmp_path).new_file("best", ".onnx", lambda path: [tmp_path / f"{path.name}.labels.txt"]) as second,
    ):
        assert (first.name, second.name) == ("best.onnx", "best-3.onnx")
        with pytest.raises(NameTaken), Outputs(tmp_path).reserved("best.onnx"):
            pass
    with Outputs(tmp_path).new_file("best", ".onnx") as unused:
        assert unused == first


def test_our_outputs_are_no_input_until_they_are_changed_or_asked_for(tmp_path):
    outputs = Outputs(tmp_path / "out")
    for name in ("drawn.jpg", "retouched.jpg", "inner/drawn.jpg"):
        outputs.write_text(outputs.folder / name, "ours")
    (outputs.folder / "retouched.jpg").write_text("theirs")
    assert [each.name for each in find_images(tmp_path)] == ["retouched.jpg"]
    assert [each.name for each in find_images(outputs.folder / "inner")] == ["drawn.jpg"]
