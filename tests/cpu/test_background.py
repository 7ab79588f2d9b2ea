"""The background compiler's queue and cache stay bounded, and a failure costs only speed."""

import threading
from types import SimpleNamespace

from tensorwire.cpu.codegen.background import MOST_WAITING, BackgroundCompiler


def code(nbytes=1):
    return SimpleNamespace(nbytes=nbytes, thread=threading.current_thread())


def test_a_key_is_built_once_and_off_the_callers_thread():
    compiler = BackgroundCompiler()
    assert compiler.wait("never submitted", 60) is None
    compiler.submit("key", code)
    built = compiler.wait("key", 60)
    assert built.thread is not threading.current_thread()
    compiler.submit("key", code)
    assert compiler.wait("key", 60) is compiler.build_now("key", code) is built


def test_keys_beyond_the_queues_limit_are_dropped():
    compiler, go_on = BackgroundCompiler(), threading.Event()
    try:
        for key in range(MOST_WAITING + 5):
            compiler.submit(key, lambda: go_on.wait(60) and code())
        assert compiler.wait(0, 0) is None
    finally:
        go_on.set()
    compiler.wait_until_idle()
    assert [key for key in range(MOST_WAITING + 5) if compiler.get(key)] == [*range(MOST_WAITING)]


def test_the_least_recently_used_code_is_dropped():
    compiler = BackgroundCompiler(most_bytes=250)
    for key in "abac":
        compiler.build_now(key, lambda: code(100))
    assert [key for key in "abc" if compiler.get(key)] == ["a", "c"]


def test_a_failure_is_logged_and_not_tried_again(caplog):
    compiler = BackgroundCompiler()
    for _ in range(2):
        compiler.submit("bad", lambda: 1 / 0)
        assert compiler.wait("bad", 60) is None
    assert [record.exc_info[0] for record in caplog.records] == [ZeroDivisionError]
    compiler.submit("good", code)
    assert compiler.wait("good", 60)
