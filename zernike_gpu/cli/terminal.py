"""Results on standard output; messages and progress on standard error."""

import logging
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from typer import Exit

_FAILURES_SHOWN = 3


def _plain(message: str) -> str:
    """Control characters in a name must not act on the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], message)


def say(message: str) -> None:
    print(_plain(message), file=sys.stderr)


def show(result: str) -> None:
    """What the terminal's encoding lacks is shown as escapes, as on standard error."""
    encoding = sys.stdout.encoding
    print(_plain(result).encode(encoding, "backslashreplace").decode(encoding))


def exit_with_failures(lines: Sequence[str], listed_in: Path) -> None:
    """Show the first few of these `lines`, one for each failure, and exit with status 1."""
    for line in lines[:_FAILURES_SHOWN]:
        say(line)
    say(f"{len(lines):,} failed; all are listed in {listed_in}")
    raise Exit(1)


@contextmanager
def resumable() -> Iterator[None]:
    """Go around work that keeps what it has finished."""
    try:
        yield
    except KeyboardInterrupt:
        say("interrupted; run the same command again to resume")
        raise Exit(130) from None


class _Say(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


def show_messages() -> None:
    """Show the library's log and warnings as plain lines."""
    logger = logging.getLogger("zernike_gpu")
    logger.handlers, logger.propagate = [_Say()], False
    logger.setLevel(logging.INFO)
    warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")


@contextmanager
def progress_bar(noun: str) -> Iterator[Callable[[float, float], None]]:
    """A function of (done, total). It moves a bar on a terminal, and is silent in a log."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        noun,
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True)) as bar:
        task = bar.add_task(noun, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
