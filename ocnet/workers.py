"""A parallel map over killable processes, with a timeout for each item.

A hang or an abort in native code fails only the current item. The processes are plain interpreters, not
`multiprocessing` children: those re-run the caller's script unless it has a main guard, and cannot get their own
thread counts before NumPy loads.
"""

import faulthandler
import fcntl
import math
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from queue import LifoQueue
from typing import Any, Self

import cloudpickle

from ocnet.errors import Failure, InputError, ItemError

_THREAD_COUNT_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "OPENMM_CPU_THREADS",
    "POLARS_MAX_THREADS",
)
# xtb allocates its matrices on the stack, and overflows the usual 8 MB near 400 atoms.
_STACK_BYTES = 1 << 30
_MAX_DIAGNOSTICS_LENGTH = 4000
# Results are yielded in order, so this many can be pending behind one slow item before a worker idles.
_MAX_PENDING_ITEMS_PER_WORKER = 256
_EXTERNAL_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGINT)
_SCRATCH_PREFIX = "ocnet-scratch-"
_LOG_NAME = "output.log"
# A newer log may not have been locked yet.
_MIN_ORPHAN_AGE_S = 60


def count_local_cores() -> int:
    """Return the number of cores that this process may use."""
    return os.process_cpu_count() or 1


class WorkerPool:
    """A pool of processes that start on demand and persist between calls to `map`.

    Each process has a scratch directory as its working directory and `TMPDIR`, so pass it absolute paths.

    Args:
        worker_count: The maximum number of processes. Default: one for each core.
        thread_count: The number of threads of the native libraries in each process.
        device: With `cpu`, no GPU is visible to the processes. Otherwise they see the same GPUs as the caller.

    Raises:
        InputError: `worker_count` is negative.
    """

    def __init__(self, worker_count: int | None = None, thread_count: int = 1, device: str = "cpu") -> None:
        self.worker_count = worker_count or count_local_cores()
        if self.worker_count < 1:
            raise InputError(f"`workers` must be at least 1; got {worker_count}.")
        variables = dict.fromkeys(_THREAD_COUNT_VARIABLES, str(thread_count))
        if device == "cpu":
            variables["CUDA_VISIBLE_DEVICES"] = ""
        _remove_orphaned_scratch_directories()
        self._workers = [_Worker(variables) for _ in range(self.worker_count)]
        self._idle_workers: LifoQueue[_Worker] = LifoQueue()
        for worker in self._workers:
            self._idle_workers.put(worker)
        self._executor = ThreadPoolExecutor(self.worker_count)

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item], timeout_s: float
    ) -> Iterator[Result | Failure]:
        """Yield `function(item)` or a `Failure` for each of `items`, in order, with `timeout_s` for each.

        `items` is consumed lazily, and may be infinite. An item with a transient failure is retried once.
        """
        pickled_function = cloudpickle.dumps(function)
        max_pending_count = self.worker_count * _MAX_PENDING_ITEMS_PER_WORKER
        pending: deque[Future[Result | Failure]] = deque()
        try:
            for item in items:
                pending.append(self._executor.submit(self._run_item, pickled_function, item, timeout_s))
                while pending and (pending[0].done() or len(pending) >= max_pending_count):
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()

    def _run_item(self, pickled_function: bytes, item: object, timeout_s: float) -> Any:
        worker = self._idle_workers.get()
        try:
            outcome = worker.run(pickled_function, item, timeout_s)
            if isinstance(outcome, Failure) and outcome.is_transient:
                outcome = worker.run(pickled_function, item, timeout_s)
            return outcome
        finally:
            self._idle_workers.put(worker)

    def close(self) -> None:
        """Kill the processes, including busy ones, and remove their scratch directories."""
        self._executor.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.terminate()
        self._executor.shutdown()
        for worker in self._workers:
            worker.discard_process()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class _Worker:
    """One slot of the pool. Its process is replaced after a crash or a timeout."""

    def __init__(self, variables: dict[str, str]) -> None:
        self._variables = variables
        self._process: _WorkerProcess | None = None
        self._is_terminated = False
        self._lock = threading.Lock()

    def run(self, pickled_function: bytes, item: object, timeout_s: float) -> Any:
        with self._lock:
            if self._is_terminated:
                return Failure("infrastructure", "the worker pool was closed")
            process = self._process = self._process or _WorkerProcess(self._variables)
        try:
            process.connection.send((pickled_function, item, timeout_s))
            process.connection.recv_bytes()  # The timeout starts once the function's modules are imported.
            if process.connection.poll(timeout_s):
                return process.connection.recv()
            failure = Failure("timeout", f"no result within the time limit of {timeout_s:g} s", process.read_log_tail())
        except EOFError, ConnectionError:
            failure = process.classify_exit()
        self.discard_process()
        return failure

    def terminate(self) -> None:
        with self._lock:
            self._is_terminated = True
            if self._process:
                self._process.popen.kill()

    def discard_process(self) -> None:
        with self._lock:
            if self._process:
                self._process.close()
            self._process = None


class _WorkerProcess:
    def __init__(self, variables: dict[str, str]) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix=_SCRATCH_PREFIX, ignore_cleanup_errors=True)
        # The lock on the log marks the directory as in use, for as long as this process or the worker lives.
        self._log = Path(self._scratch.name, _LOG_NAME).open("a+b")  # noqa: SIM115
        fcntl.flock(self._log, fcntl.LOCK_SH)
        self.connection, worker_connection = Pipe()
        environment = os.environ | variables | dict.fromkeys(("TMPDIR", "PYSCF_TMPDIR"), self._scratch.name)
        environment["PYTHONPATH"] = os.pathsep.join(str(Path(entry).resolve()) for entry in sys.path)
        environment["GFORTRAN_UNBUFFERED_ALL"] = "1"
        with worker_connection:
            self.popen = subprocess.Popen(
                [sys.executable, "-u", "-m", __name__, str(worker_connection.fileno()), self._scratch.name],
                pass_fds=[worker_connection.fileno()],
                stdin=subprocess.PIPE,
                stdout=self._log,
                stderr=self._log,
                cwd=self._scratch.name,
                env=environment,
                process_group=0,  # Only the parent receives Ctrl-C.
            )

    def read_log_tail(self) -> str:
        descriptor = self._log.fileno()
        offset = max(os.fstat(descriptor).st_size - _MAX_DIAGNOSTICS_LENGTH, 0)
        return os.pread(descriptor, _MAX_DIAGNOSTICS_LENGTH, offset).decode(errors="replace")

    def classify_exit(self) -> Failure:
        exit_code = self.popen.wait()
        cause = signal.strsignal(-exit_code) if exit_code < 0 else f"exit code {exit_code}"
        if -exit_code in _EXTERNAL_SIGNALS:
            return Failure("infrastructure", f"the worker was killed externally ({cause}), possibly for lack of memory")
        return Failure("crash", f"the engine crashed ({cause})", self.read_log_tail())

    def close(self) -> None:
        with self.popen, self.connection, self._log, self._scratch:
            self.popen.kill()
            self.popen.wait()


def _remove_orphaned_scratch_directories() -> None:
    """Remove this user's scratch directories whose worker and parent were both killed."""
    for directory in Path(tempfile.gettempdir()).glob(f"{_SCRATCH_PREFIX}*"):
        with suppress(OSError):
            if directory.lstat().st_uid == os.getuid():
                with (directory / _LOG_NAME).open("rb") as log:
                    if time.time() - os.fstat(log.fileno()).st_mtime > _MIN_ORPHAN_AGE_S:
                        fcntl.flock(log, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        shutil.rmtree(directory)


def _serve_requests(connection: Connection, scratch_directory: str) -> None:
    with suppress(EOFError, ConnectionError):
        while True:
            request = connection.recv_bytes()
            os.ftruncate(sys.stdout.fileno(), 0)  # The diagnostics cover only the current item.
            connection.send_bytes(_handle_request(request, connection))
            signal.alarm(0)
    _exit_worker(scratch_directory)


def _handle_request(request: bytes, connection: Connection) -> bytes:
    try:
        try:
            pickled_function, item, timeout_s = pickle.loads(request)
            function = pickle.loads(pickled_function)
        finally:
            connection.send_bytes(b"")
        signal.alarm(math.ceil(timeout_s) + 60)  # Ends a hang that holds the GIL after the parent has exited.
        return pickle.dumps(function(item))
    except ItemError as error:
        return pickle.dumps(error.failure)
    except BaseException as error:
        is_transient = isinstance(error, OSError | MemoryError | ImportError)
        reason, diagnostics = f"{type(error).__name__}: {error}", traceback.format_exc()[-_MAX_DIAGNOSTICS_LENGTH:]
        return pickle.dumps(Failure("infrastructure" if is_transient else "error", reason, diagnostics))


def _exit_worker(scratch_directory: str) -> None:
    shutil.rmtree(scratch_directory, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    faulthandler.enable()
    threading.stack_size(_STACK_BYTES)
    threading.Thread(target=_serve_requests, args=[Connection(int(sys.argv[1])), sys.argv[2]], daemon=True).start()
    sys.stdin.read()  # Returns when the parent exits, even by SIGKILL.
    _exit_worker(sys.argv[2])
