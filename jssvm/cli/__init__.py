"""The `jssvm` command. Nothing heavy is imported until the flags have been read."""

import contextlib
import importlib
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import jssvm
from jssvm.cli import flags

__all__ = ["main"]

INTERRUPTED = 130  # as a shell reports Ctrl-C


def main(argv: Sequence[str] | None = None) -> int:
    """Run the `jssvm` command in this process.

    Args:
        argv: The arguments after the program's name. The default is `sys.argv[1:]`.

    Returns:
        The exit status: 0 for success, 1 for an error, 2 for wrong flags and 130 after Ctrl-C.
    """
    arguments = list(sys.argv[1:] if argv is None else argv)
    if arguments == ["--version"]:
        print(f"jssvm {jssvm.__version__}")
        return 0
    if arguments[:1] == ["help"] or {"-h", "--help", "--helpfull"} & set(arguments):
        print(flags.help_text(arguments))
        return 0
    try:
        command, options = flags.parse(arguments)
    except ValueError as error:
        _say("error", error)
        return 2
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *details: _say("warning", message)  # type: ignore[assignment]
        warnings.filterwarnings("ignore", ".*persistent compilation cache")
        status = _run(command, options)
    if status and options.get("coordinator"):
        # A normal exit would wait for the other processes, which are waiting for this one.
        sys.stdout.flush()
        os._exit(status)
    return status


def _run(command: str, options: dict[str, Any]) -> int:
    try:
        jssvm.enable_compilation_cache()
        status = importlib.import_module(f"jssvm.cli.{command}").run(options)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        _say("error", "interrupted")
        return INTERRUPTED
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Closing keeps Python from trying again.
        with contextlib.suppress(BrokenPipeError):
            sys.stdout.close()
    except OSError as error:
        _say("error", f"{error.filename}: {error.strerror}" if error.filename else error)
    except MemoryError as error:
        _say("error", f"out of memory: {error}")
    except (ValueError, RuntimeError) as error:
        _say("error", error)
    return 1


def _say(kind: str, message: object) -> None:
    print(f"jssvm: {kind}: {' '.join(str(message).splitlines())}", file=sys.stderr, flush=True)
