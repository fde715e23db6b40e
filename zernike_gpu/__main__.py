"""The program's start. It loads next to nothing before Ctrl-C is in its hands."""

import gc
import signal
import sys

_INTERRUPTED = 130
# New objects between searches for garbage. Modules and scans are never garbage, and at Python's
# default the searches take a tenth of a short run.
_OBJECTS_PER_COLLECTION = 20_000


def main() -> None:
    """Run the command line. Ctrl-C and SIGTERM end it with status 130 and no traceback."""
    signals = []

    def interrupt(number: int, frame: object) -> None:
        signals.append(number)
        raise KeyboardInterrupt

    def unraisable(event: "sys.UnraisableHookArgs") -> None:
        """In a finaliser, Python would print the interruption and carry on."""
        if event.exc_type is KeyboardInterrupt:
            Timer(0.01, signal.raise_signal, [signal.SIGTERM]).start()
        else:
            sys.__unraisablehook__(event)

    try:
        # Schedulers end a job with SIGTERM. What is finished is saved, as for Ctrl-C.
        signal.signal(signal.SIGTERM, interrupt)
        if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
            signal.signal(signal.SIGINT, interrupt)
        from threading import Timer

        sys.unraisablehook = unraisable
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        from .cli import main as run_command

        run_command()
    except BaseException:
        # A library that is interrupted while it loads may raise an error of its own instead.
        if signals:
            sys.exit(_INTERRUPTED)
        raise
    finally:  # Only the clearing up is left, and an interruption of it would be printed.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        gc.freeze()  # Spare the search at exit too.


if __name__ == "__main__":
    main()
