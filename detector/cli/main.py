"""From a command line to a call of the API, and from its errors to a message and an exit status."""

import gc
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from detector.cli.help import COMMANDS, command_help, overview
from detector.core.console import say
from detector.core.errors import INTERRUPTED, DetectorError, InputError, require_choice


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


def _dispatch(command: str = "--help", *words: str) -> None:
    if command in ("-h", "--help", "help"):
        say(overview())
    elif command == "--version":
        from importlib.metadata import version

        print("detector", version("detector"))
    elif command == "models":
        from detector.cli.models import show_models

        show_models(words)
    else:
        require_choice("command", command, [*COMMANDS, "models"])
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
