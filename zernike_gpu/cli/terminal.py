"""Results on standard output; messages and progress on standard error."""

import logging
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager


def _plain(message: str) -> str:
    """Control characters in a name must not act on the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], message)


def say(message: str) -> None:
    print(_plain(message), file=sys.stderr)


def show(result: str) -> None:
    """What the terminal's encoding lacks is shown as escapes, as on standard error."""
    encoding = sys.stdout.encoding
    print(_plain(result).encode(encoding, "backslashreplace").decode(encoding))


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
