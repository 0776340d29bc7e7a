"""From a command line to a call of the API, and from its errors to a message and an exit status."""

import gc
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from detector.cli.help import COMMANDS, command_help, overview
from detector.core.console import say
from detector.core.errors import INTERRUPTED, DetectorError, InputError, require_choice

OTHER_COMMANDS = {
    "val": "evaluate",
    "eval": "evaluate",
    "test": "evaluate split=test",
    "track": "predict track=true",
    "inference": "predict",
    "prune": "compress",
}
OTHER_TASKS = ("segment", "classify", "pose", "obb")


def run(*command: str) -> NoReturn:
    # torch's imports make millions of objects that live to the end. Collecting among them as they come,
    # and again at exit, costs over a second.
    gc.set_threshold(200_000)
    # OpenCV and FFmpeg would print their own lines about a file that our message names.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    status = main([*command, *sys.argv[1:]])
    gc.freeze()
    sys.exit(status)


def main(arguments: Sequence[str]) -> int:
    try:
        _dispatch(*arguments)
    except DetectorError as error:
        print(error if error.exit_status >= INTERRUPTED else f"Error: {error}", file=sys.stderr)
        return error.exit_status
    except OSError as error:  # a full disk, or a folder that may not be written
        print(f"Error: {error}", file=sys.stderr)
        return InputError.exit_status
    except KeyboardInterrupt:
        return INTERRUPTED
    return 0


def _refuse_command(command: str, words: Sequence[str]) -> None:
    """Ultralytics' users write `detect train`, `mode=train`, `val` and `track`."""
    ours = {name: name for name in COMMANDS} | OTHER_COMMANDS
    meant = next((ours[name] for word in (command, *words) if (name := word.removeprefix("mode=")) in ours), None)
    if command.removeprefix("task=") in OTHER_TASKS:
        raise InputError(f"Unknown command '{command}'. detector finds boxes, and has no other task.")
    if meant:
        raise InputError(f"Unknown command '{command}'. Start with: detector {meant}")
    require_choice("command", command, [*COMMANDS, "models"])


def _dispatch(command: str = "--help", *words: str) -> None:
    if command in ("-h", "--help", "help"):
        say(command_help(words[0]) if words and words[0] in COMMANDS else overview())
    elif command in ("--version", "-V", "version"):
        from importlib.metadata import version

        print("detector", version("detector"))
    elif command == "models":
        from detector.cli.models import show_models

        show_models(words)
    else:
        if command not in COMMANDS:
            _refuse_command(command, words)
        if {"-h", "--help"} & set(words):
            say(command_help(command))
            return
        try:
            from detector.cli.launch import launch

            launch(command, words)
        except ModuleNotFoundError as error:
            raise InputError(
                f"This needs {error.name}, which is not installed. Use the full install: pip install ."
            ) from None
