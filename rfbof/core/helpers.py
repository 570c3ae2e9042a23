"""Helper processes, for work so light that threads would only wait for each other's hold on the interpreter.

A helper is a plain child on two pipes. Unlike one of `multiprocessing`'s, it does not import the caller's script, and
it ends when its parent does, however that ends. Nothing depends on one: what it fails to do is done here instead.
"""

import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, Generic, TypeVar

from rfbof.core.cache import CODE_DIGEST
from rfbof.core.process import tune_process
from rfbof.core.remote import Reply, answer

Task = TypeVar("Task")
Result = TypeVar("Result")

PIPE_BYTES = 2**20
# A closed pipe raises ValueError, and what does not pickle any of the last three.
FAILURES = OSError, EOFError, ValueError, pickle.PickleError, TypeError, AttributeError


def _send(value: Any, pipe: IO[bytes]) -> None:
    pipe.write(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))
    pipe.flush()


def serve() -> None:
    """A helper's whole life. Any error ends it, and the parent then meets that error itself."""
    tasks, replies = sys.stdin.buffer, sys.stdout.buffer
    sys.stdout = sys.stderr
    tune_process()
    code, function = pickle.load(tasks)
    while True:
        _send(answer(code, function, [pickle.load(tasks)]), replies)


class _Helper:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", "from rfbof.core.helpers import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            pipesize=PIPE_BYTES,
        )

    def send(self, value: Any) -> None:
        assert self._process.stdin
        _send(value, self._process.stdin)

    def ask(self, task: Any) -> Reply:
        assert self._process.stdout
        self.send(task)
        return pickle.load(self._process.stdout)

    def end(self) -> None:
        with suppress(OSError), self._process:
            self._process.kill()


class Helpers(Generic[Task, Result]):
    """Each is used from the moment that it has done the `trial` task, so nothing waits for one to start."""

    def __init__(self, function: Callable[[Task], Result], count: int, trial: Task) -> None:
        self._function = function
        self._idle: queue.SimpleQueue[_Helper] = queue.SimpleQueue()
        self._helpers: list[_Helper] = []
        with suppress(OSError):
            for _ in range(0 if getattr(sys, "frozen", False) else count):  # A frozen program is not an interpreter.
                self._helpers.append(_Helper())
                threading.Thread(target=self._prepare, args=(self._helpers[-1], trial), daemon=True).start()

    def _prepare(self, helper: _Helper, trial: Task) -> None:
        with suppress(*FAILURES):
            helper.send((CODE_DIGEST, self._function))
            helper.ask(trial)
            self._idle.put(helper)

    def run(self, task: Task) -> Result:
        """In a helper if one is idle, and otherwise in this thread."""
        try:
            helper = self._idle.get_nowait()
            reply = helper.ask(task)
        except (queue.Empty, *FAILURES):
            return self._function(task)
        self._idle.put(helper)
        return reply.unpack()

    def close(self) -> None:
        for helper in self._helpers:
            helper.end()
