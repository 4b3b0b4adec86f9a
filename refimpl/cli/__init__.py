"""The ``refimpl`` command. It imports nothing slow until the arguments have been read."""

from __future__ import annotations

import atexit
import gc
import io
import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence

from refimpl.cli.options import parser, spell
from refimpl.errors import InputError, Message, printable


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command. The status is 0, 1 for a failed theorem, 2 for bad input, 130 for Ctrl-C."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Collecting garbage on the way out would take a tenth of a short run.
    atexit.register(gc.freeze)
    options = Namespace()

    def say(kind: str, message: object) -> None:
        spelt = isinstance(message, Message) and message.render(lambda hint: spell(hint, options))
        line = (spelt or printable(str(message))).replace("\n", " ")
        print(f"refimpl: {kind}{line}", file=sys.stderr)

    try:
        parser().parse_args(arguments, options)
        from refimpl.cli import commands

        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: say("warning: ", message)
            status: int = getattr(commands, options.command)(options)
        sys.stdout.flush()
    except InputError as error:
        say("error: ", error)
        return 2
    except MemoryError:
        say("error: ", "There is not enough memory. Use fewer rows or predictors.")
        return 2
    except KeyboardInterrupt:
        say("", "interrupted")
        return 130
    except BrokenPipeError:  # as in `refimpl ... | head`; Python would flush again on exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return status
