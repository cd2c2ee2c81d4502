import subprocess
import sys

import msgspec
import pytest
from vectors import VARIABLES, VECTORS, build, each

from tensorspan import TensorspanError
from tensorspan import _protocol as protocol
from tensorspan._values.message_decoder import MessageDecoder
from tensorspan._values.message_encoder import MessageEncoder


def read(vector):
    return MessageDecoder((), (), VARIABLES, "numpy", None).decode(
        msgspec.msgpack.decode(bytes.fromhex(vector["hex"])), "value"
    )


def test_the_vectors_are_for_this_version():
    assert VECTORS["version"] == protocol.VERSION


@each("values", "readers")
def test_reads(vector):
    # Unlike ==, repr tells 1 from 1.0 and 0.0 from -0.0, and finds NaN equal to itself.
    assert repr(read(vector)) == repr(build(vector["value"]))


@each("values", "writers")
def test_writes(vector):
    assert (
        msgspec.msgpack.encode(MessageEncoder(None, VARIABLES).encode(build(vector["value"]), "value")).hex()
        == vector["hex"]
    )


@each("invalidValues")
def test_refuses(vector):
    with pytest.raises(TensorspanError) as caught:
        read(vector)
    assert caught.value.code == vector["error"]


def test_the_codec_and_the_session_need_no_sockets_or_numpy():
    program = """
import sys
sys.modules.update(dict.fromkeys(["zmq", "numpy"]))
import msgspec
from tensorspan._bridge import lifecycle
from tensorspan._bridge.messages.codec import ValueCodec
codec = ValueCodec(None, None, None, {})
packed = msgspec.msgpack.encode(codec.encoder().encode({"a": (1,)}, "x"))
print(codec.decoder((), (), None).decode(msgspec.msgpack.decode(packed), "x"))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "{'a': (1,)}\n"
