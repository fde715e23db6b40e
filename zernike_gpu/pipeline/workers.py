"""Worker processes whose death costs one task, and is blamed on that task.

These are plain subprocesses that exchange pickles with their parent over a pair of pipes each, and
end when it does. loky 3.7, whose processes share one queue, fails the tests of this module: it
waits for ever if a process is killed while it answers, one death fails every task in flight, its
processes outlive a killed parent, and a Dask worker may not start them.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from queue import SimpleQueue
from typing import Any, Self, TypeAlias

from zernike_gpu.errors import ZernikeError

_ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1"
)
_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"

_Process: TypeAlias = "subprocess.Popen[bytes]"


class WorkerDied(Exception):
    """The process that had this task ended without an answer."""


class Workers:
    """`count` processes, which start at once."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._threads = ThreadPoolExecutor(count, "zernike-gpu")
        self._lock = threading.Lock()
        self._closed = False
        self._all: set[_Process] = set()
        self._greeted: set[_Process] = set()  # those that have said that they started
        self._idle: SimpleQueue[_Process | None] = SimpleQueue()  # None in place of a dead one
        for _ in range(count):
            self._idle.put(self._start())

    def submit(self, function: Callable[..., Any], *args: Any) -> Future[Any]:
        return self._threads.submit(self._call, function, args)

    def _start(self) -> _Process:
        with self._lock, _ctrl_c_blocked():
            if self._closed:
                raise WorkerDied("the run was stopped")
            process = subprocess.Popen(
                [sys.executable, "-c", _START, *sys.path],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | _ONE_THREAD,
                start_new_session=True,
            )
            self._all.add(process)
            return process

    def _call(self, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        # Pickled twice, so that a task that cannot be unpickled is an error like any other.
        task = pickle.dumps(pickle.dumps((function, args)))
        process = self._idle.get()
        try:
            process = process or self._start()
            try:
                result, error = self._exchange(process, task)
            except (EOFError, OSError, pickle.UnpicklingError):
                result, error = None, self._cause_of_death(process)
                process = None
        finally:
            self._idle.put(process)
        if error is not None:
            raise error
        return result

    def _exchange(self, process: _Process, task: bytes) -> Any:
        assert process.stdin
        assert process.stdout
        if process not in self._greeted:
            pickle.load(process.stdout)
            self._greeted.add(process)
        process.stdin.write(task)
        process.stdin.flush()
        return pickle.load(process.stdout)

    def _cause_of_death(self, process: _Process) -> Exception:
        had_started = process in self._greeted
        status = self._end(process)
        if status > 0 and not had_started:
            return ZernikeError(
                "worker processes cannot start, as shown above; reinstall zernike-gpu"
            )
        return WorkerDied(f"signal {-status}" if status < 0 else f"status {status}")

    def _end(self, process: _Process) -> int:
        with suppress(OSError), process:  # Leaving this closes its pipes.
            with suppress(subprocess.TimeoutExpired):
                process.wait(1)  # A failing one may close them a moment before it has a status.
            process.kill()
        self._all.discard(process)
        self._greeted.discard(process)
        return process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        for process in list(self._all):
            process.kill()
        self._threads.shutdown()
        for process in list(self._all):
            self._end(process)


class WorkersOnDemand(ExitStack):
    """Up to `most` processes, which start only if there is work for them."""

    def __init__(self, most: int) -> None:
        super().__init__()
        self._most = most
        self._workers: Workers | None = None

    def map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """Each item's result, in order; or None if its process died."""
        if not items:
            return []
        if self._workers is None:
            self._workers = self.enter_context(Workers(min(self._most, len(items))))
        futures = [self._workers.submit(function, item) for item in items]
        return [
            None if isinstance(future.exception(), WorkerDied) else future.result()
            for future in futures
        ]


def serve() -> None:
    """A worker's life."""
    answers = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # Whatever a library prints must not land among the answers.

    def send(message: bytes) -> None:
        view = memoryview(message)
        while view:
            view = view[answers.write(view) :]

    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):  # The parent has gone.
        send(pickle.dumps(True))
        while True:
            send(_answer(pickle.load(sys.stdin.buffer)))


def _answer(task: bytes) -> bytes:
    """The pickle of (result, None) or (None, error). An error carries its traceback as a note."""
    try:
        function, args = pickle.loads(task)
        return pickle.dumps((function(*args), None))
    except Exception as error:
        note = f"In a worker process:\n{traceback.format_exc().rstrip()}"
        try:
            portable = pickle.loads(pickle.dumps(error))
        except Exception:  # Not every library's errors survive pickling.
            portable = RuntimeError(repr(error))
        portable.add_note(note)
        return pickle.dumps((None, portable))


@contextmanager
def _ctrl_c_blocked() -> Iterator[None]:
    """A process that starts within this never gets SIGINT, which is for its parent to handle."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
