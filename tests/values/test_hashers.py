import hmac
import os
import signal
import subprocess
import sys

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from maskgate.values.hashers import Hashers
from tests.support.processes import hashers_of, is_running, processor_ticks, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="looks at processes through /proc")

KEY = b"a pepper"
MANY = pa.array([f"person-{number}" for number in range(150_001)])
SOME = MANY[7:5008]


def expected(texts, key=KEY):
    return [hmac.new(key, text.encode(), "sha256").hexdigest() for text in texts.to_pylist()]


def started(cores):
    hashers = Hashers(cores)
    hashers.hex_hmacs(KEY, MANY)
    return hashers


@pytest.mark.parametrize(("cores", "processes"), [(0, 0), (1, 0), (2, 1), (64, 2)])
def test_each_further_core_takes_a_share_and_the_keys_are_the_same(cores, processes):
    with Hashers(cores) as hashers:
        assert hashers.hex_hmacs(KEY, MANY).to_pylist() == expected(MANY)
        before = {child: processor_ticks(child) for child in hashers_of(os.getpid())}
        assert len(before) == processes
        for _ in range(3):
            hashers.hex_hmacs(KEY, MANY)
        assert all(processor_ticks(child) > ticks for child, ticks in before.items())
    assert hashers_of(os.getpid()) == []


def test_a_little_work_starts_no_process():
    with Hashers(2) as hashers:
        assert hashers.hex_hmacs(KEY, SOME).to_pylist() == expected(SOME)
        assert hashers_of(os.getpid()) == []


def test_any_texts_under_any_key_in_any_slice():
    @settings(max_examples=25)
    @given(st.binary(min_size=1), st.lists(st.text(), min_size=1, max_size=9), st.integers(0, 20))
    def check(key, texts, skipped):
        values = pa.array(texts * (4200 // len(texts)))[skipped:]
        assert hashers.hex_hmacs(key, values).to_pylist() == expected(values, key)

    with started(3) as hashers:
        children = hashers_of(os.getpid())
        check()
        assert hashers_of(os.getpid()) == children != []


def test_a_process_that_is_killed_changes_no_key():
    with started(3) as hashers:
        dead, alive = hashers_of(os.getpid())
        os.kill(dead, signal.SIGKILL)
        for key in (KEY, b"another"):
            assert hashers.hex_hmacs(key, SOME).to_pylist() == expected(SOME, key)
        assert hashers_of(os.getpid()) == [alive]


@pytest.mark.parametrize("python", ["/no/such/python", "/bin/false"])
def test_a_process_that_cannot_start_changes_no_key(monkeypatch, caplog, python):
    monkeypatch.setattr(sys, "executable", python)
    with Hashers(2) as hashers:
        assert hashers.hex_hmacs(KEY, MANY).to_pylist() == expected(MANY)
    assert ["masking goes on without it" in message for message in caplog.messages] == [True]


def test_the_answer_to_an_interrupted_call_is_not_taken_for_the_next():
    def interrupt(*_):
        raise KeyboardInterrupt

    with started(2) as hashers:
        [child] = hashers_of(os.getpid())
        os.kill(child, signal.SIGSTOP)  # so that the call is sure to be waiting
        handler = signal.signal(signal.SIGALRM, interrupt)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            with pytest.raises(KeyboardInterrupt):
                hashers.hex_hmacs(b"another", SOME)
        finally:
            signal.signal(signal.SIGALRM, handler)
        assert hashers_of(os.getpid()) == []
        assert hashers.hex_hmacs(KEY, SOME).to_pylist() == expected(SOME)


def test_the_pepper_does_not_outlive_a_command_that_is_killed():
    script = "import pyarrow as pa; from maskgate.values.hashers import Hashers; hashers = Hashers(2)\n"
    script += "hashers.hex_hmacs(b'k', pa.repeat('a', 200_000)); print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as command:
        command.stdout.readline()
        [child] = hashers_of(command.pid)
        command.kill()
    wait_until(lambda: not is_running(child))
