"""Join keys on several cores.

`cryptography` holds the interpreter's lock, so threads would not help, and the standard process pools need
semaphores, which Lambda lacks.
"""

import logging
import os
import subprocess
import sys
from contextlib import suppress
from functools import partial
from multiprocessing import Pipe
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from maskgate.crypto import hex_hmacs
from maskgate.values.buffers import equally_long, map_equally_long

_MOST_CORES = 3  # each costs 30 MB, and a further one would mostly wait for the reader and the writer
_WORTH_STARTING = 150_000  # values hashed so far: they take about as long as a process does to start
_WORTH_SHARING = 4096  # values


def usable_cores() -> int:
    """A container may be held to fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class Hashers:
    """Shares the work with a process for each further core, once there is enough. Close it to end them."""

    def __init__(self, cores: int = 1) -> None:
        self._unstarted = min(cores, _MOST_CORES) - 1
        self._idle: list[_Process] = []
        self._hashed = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._unstarted = 0
        while self._idle:
            self._idle.pop().end()

    def hex_hmacs(self, key: bytes, texts: pa.Array) -> pa.Array:
        """There must be some texts, and no nulls. A process that dies costs only time."""
        here = partial(map_equally_long, function=partial(hex_hmacs, key))
        busy = self._take(len(texts))
        if not busy:
            return here(texts)
        size = len(texts) // (len(busy) + 1)
        shares = {process: texts.slice(size * number, size) for number, process in enumerate(busy)}
        try:
            for process, share in shares.items():
                process.ask(key, share)
            last = here(texts[size * len(busy) :])
            answers = [process.answer() for process in busy]
            self._idle += [process for process, answer in zip(busy, answers, strict=True) if answer]
        finally:
            # Only one that has answered is used again, so no late answer can pass for another's.
            for process in set(busy) - set(self._idle):
                process.end()
        parts = [
            equally_long(answer, size) if answer else here(share)
            for answer, share in zip(answers, shares.values(), strict=True)
        ]
        return pa.concat_arrays([*parts, last])

    def _take(self, count: int) -> list["_Process"]:
        self._hashed += count
        if count < _WORTH_SHARING or self._hashed < _WORTH_STARTING:
            return []
        while self._unstarted > 0:
            self._unstarted -= 1
            try:
                self._idle.append(_Process())
            except OSError:
                _warn("could not start")
        taken, self._idle = self._idle, []
        return taken


def _warn(problem: str) -> None:
    logging.getLogger(__name__).warning("A hashing process %s, so masking goes on without it.", problem)


class _Process:
    """The key and the values travel over a socket of its own: never in arguments, and never beside its output."""

    def __init__(self) -> None:
        self._connection, theirs = Pipe()
        with theirs:
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", "maskgate.values.hasher", str(theirs.fileno())],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )

    def ask(self, key: bytes, texts: pa.Array) -> None:
        own = pa.concat_arrays([texts.cast(pa.binary())])  # a slice shares its buffers with the rest
        with suppress(OSError):
            self._connection.send_bytes(key)
            self._connection.send_bytes(pc.binary_length(own).buffers()[1], size=4 * len(own))
            self._connection.send_bytes(own.buffers()[2])

    def answer(self) -> bytes:
        """Empty if it has died."""
        try:
            return self._connection.recv_bytes()
        except (EOFError, OSError):
            _warn("has died")
            return b""

    def end(self) -> None:
        self._connection.close()
        self._child.kill()
        self._child.wait()
