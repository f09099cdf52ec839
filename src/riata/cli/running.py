"""Running a command, and ending cleanly however it ends."""

import atexit
import gc
import os
import signal
import sys
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress

from riata.cli.arguments import parser
from riata.support.errors import InputError

_BAD_INPUT, _FAILED = 2, 1
# What a shell reports for a process ended by SIGINT, SIGPIPE or SIGTERM.
_INTERRUPTED, _PIPE_CLOSED, _TERMINATED = 130, 141, 143


def main(arguments: Sequence[str] | None = None) -> int:
    """Run `riata` with these arguments, or the process's own, and return its exit code."""
    from riata.cli.console import note

    if arguments is None:
        # Importing Numba makes a million objects that live until the end. Searching them for
        # cycles, again and again and once more on exit, would take a fifth of a small fit.
        gc.set_threshold(200_000, 50, 100)
        atexit.register(gc.freeze)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(_TERMINATED))  # Drafts get removed.
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
            _run(arguments)
    except InputError as error:
        note(f"riata: error: {error}")
        return _BAD_INPUT
    except KeyboardInterrupt:
        note("riata: interrupted")
        return _INTERRUPTED
    except BrokenPipeError:
        _drop_output()
        return _PIPE_CLOSED
    except OSError as error:
        _drop_output()
        note(f"riata: error: cannot write {error.filename or 'the output'}: {error.strerror}.")
        return _FAILED
    except MemoryError:
        note("riata: error: out of memory. Use fewer columns, levels or rows.")
        return _FAILED
    return 0


def _run(arguments: Sequence[str] | None) -> None:
    grammar = parser()
    keywords = vars(grammar.parse_args(arguments))
    name = keywords.pop("command")
    if name is None:
        _write([grammar.format_help()])
        return
    from riata.cli import commands

    # Polars sizes its pool once, from the environment, which only a whole process may change.
    threads = str(keywords.get("threads") or os.environ.get("OMP_NUM_THREADS", ""))
    if arguments is None and threads.isdecimal() and int(threads):
        os.environ.setdefault("POLARS_MAX_THREADS", threads)
    if name in ("fit", "evaluate", "inspect", "bound"):
        keywords["as_json"] = keywords.pop("json", False)
    _write(getattr(commands, name)(**keywords))


def _write(pieces: Iterable[str | bytes]) -> None:
    for piece in pieces:
        if sys.stdout is not None:
            encoding = sys.stdout.encoding or "utf-8"
            data = piece if isinstance(piece, bytes) else piece.encode(encoding, "backslashreplace")
            sys.stdout.buffer.write(data)
            sys.stdout.flush()


def _drop_output() -> None:
    """Python flushes standard output once more on exit, which would fail again."""
    with suppress(OSError, ValueError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
