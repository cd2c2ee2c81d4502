"""`messages.py LIBFUZZER_ARGS...` fuzzes what a worker does with a host's messages and a client's chunks."""

import collections
import contextlib
import dataclasses
import enum
import pathlib
import signal
import sys
import traceback
import warnings

import atheris
import numpy as np
import scipy.sparse  # noqa: F401 (or the first sparse input would pay for importing it)
from msgspec.msgpack import decode

with atheris.instrument_imports(include=["tensorspan"]):
    import tensorspan
    from tensorspan._arrays import from_dlpack, to_array
    from tensorspan._bridge.cancel.streams import Streams
    from tensorspan._bridge.messages.codec import ValueCodec
    from tensorspan._bridge.messages.incoming import Call, CallbackResult
    from tensorspan._bridge.messages.references import References
    from tensorspan._bridge.messages.router import MessageRouter
    from tensorspan._bridge.messages.sender import MessageSender
    from tensorspan._remote.frame_assembler import FrameAssembler
    from tensorspan._values import class_names, message_decoder, plain_msgpack
    from tensorspan._values.hints import Hint
    from tensorspan._values.signatures import class_hint

BODY = 0
LIMIT = 1 << 20
SECONDS_PER_INPUT = 10
INDICES = np.array([0, 2], "int64")
TENSORS = [from_dlpack(array) for array in (np.zeros(18, "uint8"), INDICES, INDICES[None])]


Point = collections.namedtuple("Point", "x y")
How = enum.StrEnum("How", "mean sum")


@dataclasses.dataclass
class Box:
    size: "float | Box | tuple[How, pathlib.Path] | dict[int, Point] | set[bytes] | np.ndarray | None"


VARIABLES = {"Point": Point, "How": How, "Box": Box}
HINTS = [Hint(), Hint(is_float=True), class_hint(Box)]
LIBRARY_CLASSES = {
    *("builtins:type", "builtins:list", "builtins:frozenset", "builtins:bytearray"),
    *("collections:OrderedDict", "collections:defaultdict", "collections:Counter"),
    *("datetime:datetime", "datetime:time", "numpy:float32", "numpy:timedelta64"),
}


def find_listed_class(name, variables):
    """A worker imports the module that a host names. An input must not run whatever modules this machine has."""
    return class_names.find_class(name, variables) if name in LIBRARY_CLASSES or name.startswith(":") else None


assert message_decoder.find_class is class_names.find_class
message_decoder.find_class = find_listed_class


class Channel:
    def send(self, tensors, body):
        pass


def receive(frame):
    """Decodes each field as a value. Nothing is ever called."""
    compare_readers(frame[1])
    references = References(lambda *_: None, Streams())
    references.register([1], ())
    codec = ValueCodec(from_dlpack, to_array, references.invoke, VARIABLES)
    router = MessageRouter(Channel(), references, MessageSender(Channel(), references, codec), list.clear)
    answers = router.open_callback_queue(1)
    router.route(frame)
    for message in (*router.requests, *answers):
        if not isinstance(message, Call | CallbackResult) or isinstance(message.tensors, tensorspan.TensorspanError):
            continue
        names = ("within", "target", "args", "kwargs", "arrays", "form") if isinstance(message, Call) else ("value",)
        for name in names:
            try:
                decoder = codec.decoder(message.tensors, message.objects, None)
                decoder.decode(getattr(message, name), "value", HINTS[len(frame[1]) % len(HINTS)])
            except tensorspan.TensorspanError:
                pass
            except AttributeError as error:
                # A handle's member that is missing is the caller's error.
                if traceback.extract_tb(error.__traceback__)[-1].name != "_member":
                    raise


def compare_readers(body):
    """What our reader for Pyodide takes, msgspec reads alike."""
    with contextlib.suppress(RecursionError):
        try:
            value = plain_msgpack.unpack(body)
        except ValueError:
            return
        assert repr(value) == repr(decode(body))


def take_steps(data):
    """Each step is a kind, a length of two bytes and a payload."""
    frames = []
    assembler = FrameAssembler(LIMIT, frames.append, lambda _: None)
    while len(data) >= 3:
        kind, end = data[0] % 5, 3 + int.from_bytes(data[1:3], "little")
        payload, data = data[3:end], data[end:]
        if kind == BODY:
            frames.append((TENSORS, payload))
            continue
        try:
            assembler.take(bytes([kind]), memoryview(payload))
        except (ValueError, tensorspan.TensorspanError):
            break
    for frame in frames:
        receive(frame)


def target(data):
    signal.setitimer(signal.ITIMER_PROF, SECONDS_PER_INPUT)
    take_steps(data)
    signal.setitimer(signal.ITIMER_PROF, 0)


def give_up(*_):
    raise AssertionError("An input takes bounded time.")


warnings.simplefilter("ignore")
signal.signal(signal.SIGPROF, give_up)
atheris.Setup(sys.argv, target)
atheris.Fuzz()
