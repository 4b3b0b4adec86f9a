"""The ``refimpl`` command. It imports nothing slow until the arguments have been read."""

from __future__ import annotations

import io
import os
import sys
import warnings
from collections.abc import Sequence

from refimpl.cli.options import in_command_terms, parser
from refimpl.errors import InputError


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command. The status is 0, 1 for a failed theorem, 2 for bad input, 130 for Ctrl-C."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        options = parser().parse_args(arguments)
        from refimpl.cli import commands

        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: _say(f"warning: {message}")
            status: int = getattr(commands, options.command)(options)
        sys.stdout.flush()
    except InputError as error:
        _say(f"error: {error}")
        return 2
    except MemoryError:
        _say("error: There is not enough memory. Use fewer rows or predictors.")
        return 2
    except KeyboardInterrupt:
        _say("interrupted")
        return 130
    except BrokenPipeError:  # as in `refimpl ... | head`; Python would flush again on exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return status


def _say(message: str) -> None:
    print("refimpl:", in_command_terms(" ".join(message.split())), file=sys.stderr)
