"""Threads on which SuperLU's factors are made and freed.

SciPy lists what SuperLU allocates per thread, and frees nothing that is not on the current thread's
list. The factors that JAX's callbacks, torch's backward threads or a thread pool made would never
be freed. Solving with them on any thread is safe.
"""

import ctypes
import os
import queue
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

Jobs = queue.SimpleQueue[Callable[[], None]]

_IDLE: list[Jobs] = []
"""The queues of the threads that wait for work. There are as many as were ever busy at once."""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_IDLE.clear)


def _keep_thread_state() -> None:
    """SciPy's list is in this thread's dictionary, which Python drops at exit and after a fork.

    A list that is dropped with entries leaves an exception set, which fails whatever runs next.
    """
    state = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThreadState_GetDict", ctypes.pythonapi))()
    ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("Py_IncRef", ctypes.pythonapi))(state)


def _serve(jobs: Jobs) -> None:
    while True:
        jobs.get()()


def _idle_thread() -> Jobs:
    try:
        return _IDLE.pop()
    except IndexError:
        jobs = Jobs()
        jobs.put(_keep_thread_state)
        threading.Thread(target=_serve, args=(jobs,), name="rules-superlu", daemon=True).start()
        return jobs


class OnOneThread:
    """The result of `make()`, which is dropped on the thread that made it.

    Whoever uses `value` must hold this object meanwhile.
    """

    def __init__(self, make: Callable[[], Any]) -> None:
        jobs, done, box = _idle_thread(), Future[None](), list[Any]()

        def job() -> None:
            try:
                box.append(make())
            except BaseException as error:
                done.set_exception(error)
            else:
                done.set_result(None)

        self._box = box
        jobs.put(job)
        # Unlike an executor's `submit`, `put` may be called by the garbage collector.
        weakref.finalize(self, jobs.put, box.clear).atexit = False
        try:
            done.result()
        finally:
            _IDLE.append(jobs)

    @property
    def value(self) -> Any:
        return self._box[0]
