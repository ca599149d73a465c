"""Stopping promptly and cleanly: on a signal, and while threads are in the middle of fits."""

import atexit
import ctypes
import os
import signal
import sys
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress


@contextmanager
def exit_on_signals() -> Iterator[None]:
    """Make SIGTERM and SIGHUP unwind as Ctrl-C does, unless they are handled or, as by nohup, ignored."""
    numbers = (signal.SIGTERM, signal.SIGHUP) if threading.current_thread() is threading.main_thread() else ()
    ours = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]

    def leave(number: int, frame: object) -> None:
        for other in ours:  # a closing terminal sends two, and the second must not cut the cleaning short
            signal.signal(other, signal.SIG_IGN)
        sys.exit(128 + number)

    for number in ours:
        signal.signal(number, leave)
    try:
        yield
    finally:
        for number in ours:
            signal.signal(number, signal.SIG_DFL)


def abandon(threads: Collection[int], cause: BaseException) -> None:
    """End the fits in `threads` when their kernels next return, as a notebook needs, without waiting.

    `threads` is a live view of the identifiers of the threads that are still in a task.
    """
    for thread in list(threads):
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(SystemExit))
    status = 128 + signal.SIGINT if isinstance(cause, KeyboardInterrupt) else getattr(cause, "code", 1)
    atexit.register(_exit_under_kernels, threads, status if isinstance(status, int) else 1)


def _exit_under_kernels(threads: Collection[int], status: int) -> None:
    """Skip the unloading of libraries, which crashes a thread that is still inside one of them."""
    if threads:
        atexit.unregister(_exit_under_kernels)
        atexit._run_exitfuncs()
        with suppress(OSError, ValueError):
            sys.stdout.flush()
        os._exit(status)
