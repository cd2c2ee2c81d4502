from contextlib import closing

import pytest
from fake_host import NO_TENSORS, FakeHost, pack
from vectors import build, each

RESULT, ERROR = 2, 3


@pytest.fixture(scope="module", params=["ring", "zeromq"])
def shared_host(request):
    host = FakeHost(request.param)
    yield host
    host.close()


@pytest.fixture
def host(shared_host):
    yield shared_host
    assert shared_host.call("builtins:abs", -7) == [RESULT, 2, None, 7]


def assert_refused(reply, vector):
    assert reply[:4] == [ERROR, 2 if vector["fails"] == "call" else 0, None, vector["error"]]


def untagged(wire):
    return [untagged(item) for item in wire[1:]] if isinstance(wire, list) else wire


@each("messages", "to")
def test_message(host, vector):
    reply = host.exchange(NO_TENSORS + bytes.fromhex(vector["hex"]))
    if "error" in vector:
        assert_refused(reply, vector)
    else:
        assert reply == [RESULT, 2, None, build(vector["result"])]


@each("frames")
def test_frame(host, vector):
    reply = host.call("numpy:ndarray.tolist", [8, 0], head=bytes.fromhex(vector["head"]))
    if "error" in vector:
        assert_refused(reply, vector)
    else:
        assert (reply[0], untagged(reply[3])) == (RESULT, vector["tensor"])


@each("streams", "to")
def test_stream(vector):
    with closing(FakeHost("ring")) as host:
        host.calls.play(vector)
        if "error" in vector:
            assert_refused(host.reply(), vector)
        else:
            assert host.reply() == [RESULT, 2, None, build(vector["result"])]


@pytest.mark.parametrize("frame", [b"", b"\x08", NO_TENSORS + b"\x91" * 100_000], ids=["empty", "short", "deep"])
def test_an_unreadable_frame_is_reported(host, frame):
    assert_refused(host.exchange(frame), {"error": "ERR_PROTOCOL", "fails": "connection"})


def test_malformed_control_messages_do_not_stop_a_later_cancel(host):
    for body in (b"", b"\xc1", b"\x81\x80\x01", pack([0]), pack([0, float("inf")]), pack([99]), pack([0, 5])):
        host.send_control(body)
    reply = host.exchange(NO_TENSORS + pack([1, 5, None, 0, "time:sleep", [60], None, None, None]))
    # The host drops the answer to a call that it has cancelled, so the worker makes no traceback for it.
    assert (reply[:2], reply[5:]) == ([ERROR, 5], ["Cancelled", "", None])


def test_the_status_names_the_last_call_that_started_and_no_running_one(host):
    assert host.exchange(NO_TENSORS + pack([1, 900, None, 0, "builtins:abs", [-1], None, None, None]))[3] == 1
    assert list(host.status) == [0, 0, 900]
