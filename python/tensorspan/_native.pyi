from collections import deque
from collections.abc import Callable, Sequence, Sized
from typing import Any, Protocol, TypeAlias, final

from ._errors import TensorspanError

LISTED_TENSORS: int
LISTED_VALUES: int

@final
class Tensor:
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def strides(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> str: ...
    @property
    def device(self) -> str: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def is_shared(self) -> bool: ...
    @property
    def _address(self) -> int: ...
    @property
    def _is_on_device(self) -> bool: ...
    @property
    def _is_read_only(self) -> bool: ...
    @property
    def _is_reversed(self) -> bool: ...
    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...
    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]: ...
    def _repr_html_(self) -> str: ...

class _HasFileno(Protocol):
    def fileno(self) -> int: ...

@final
class WakeSignal:
    """Wakes a thread that waits for input from it. Any thread may use it, and it closes with its last reference."""

    def send(self) -> None: ...
    def clear(self) -> None: ...
    def fileno(self) -> int: ...

@final
class ControlSocket:
    """A worker's end of the socket that its host opened. Nothing here blocks. To a forked child, the host has gone."""

    def report(self, line: str, /) -> None: ...
    def accept_channels(self) -> Connection:
        """Completes the handshake, once the socket has input. Raises `EOFError` when the host has gone."""

    def receive_descriptors(self) -> list[int]:
        """For a socket that has input. The caller closes them. Raises `EOFError` at its end, or at any other input."""

    def read(self) -> list[bytes]:
        """The control messages that have arrived. Raises `EOFError` when the host has gone."""

    def fileno(self) -> int: ...
    def close(self) -> None: ...

@final
class Listener:
    """Holds a server's name, which a forked child does not inherit."""

    def accept(self) -> ControlSocket | None:
        """Returns None when no host was waiting, or when it was another user's process and has been refused."""

    def fileno(self) -> int: ...
    def close(self) -> None: ...

@final
class AddressReservation:
    def close(self) -> None: ...

@final
class Status:
    running: int
    last_started: int
    @property
    def cancels_sent(self) -> int: ...
    def outlast_service_stop(self) -> None:
        """Has a SIGTERM that the host gets too leave this process running, until another handler is set."""
    def claim(self, call: int, /) -> bool: ...

@final
class Connection:
    """A worker's side of a connection. It is the channel of its ring. A server's closes with its last reference."""

    def status(self) -> Status: ...
    def linger(self) -> bool:
        """Keeps the process past its interpreter while the host holds device memory that would end with it.

        Returns whether the host holds any now.
        """

    def pack(self, tensors: list[Tensor], body: bytes, /) -> bytes:
        """Makes a frame for a transport other than the ring, and empties `tensors`. The frame must then be sent."""

    def unpack(self, frame: bytes, /) -> tuple[tuple[Tensor, ...] | TensorspanError, bytes]: ...
    def send(self, tensors: list[Tensor], body: bytes, /) -> None: ...
    def post(self, tensors: list[Tensor], body: bytes, /) -> bool:
        """Like `send`, but does not wait for room. False means that `flush` has work to do."""

    def flush(self, seconds: float, /) -> bool: ...
    def receive(self, timeout: float | None, /) -> tuple[tuple[Tensor, ...] | TensorspanError, bytes] | None: ...
    def arm(self) -> bool: ...
    def fileno(self) -> int: ...

class CallLoop:
    def serve(self, cancels_read: int, ready: Sized | None, /) -> tuple[int, Any, object, BaseException | None] | bool:
        """Runs each call that arrives, and sends its result if that is a plain value.

        After any other outcome, and while any call is cancelled, it returns the call's id, form, result and exception.
        It returns True when the session has something to attend to: a signal, a release to send, or a frame that it has
        routed. It routes a frame that is no queued call, that refers to anything but the worker's own objects, or that
        arrives when the host has sent more cancels than `cancels_read`. It returns False if another thread is reading.

        `ready` is the queue of an event loop's ready callbacks, if there is a loop. The method then returns True when
        that loop is due for a turn, and returns False where it would otherwise sleep.
        """

class PlainCallbacks:
    def send(self, callback: int, reference: int, args: tuple[Any, ...], /) -> bool:
        """Sends a CALLBACK whose arguments are plain values. Returns False, and sends nothing, for any other."""

    def read(self, callback: int, hint: object, queue: deque[Any], timeout: float | None, /) -> None:
        """Routes one frame, if it comes in time. The callback's plain result joins `queue` instead, in a tuple."""

class AutocastReader:
    def read(self) -> bytes:
        """Gives bytes that differ whenever this thread's autocast flag or dtype does for any of the devices."""

def new_autocast_reader(torch_extension: str, device_types: Sequence[int], /) -> AutocastReader | None:
    """Gives None if the PyTorch whose extension is at that path does not export what the reader needs."""

def new_call_loop(parts: object, /) -> CallLoop:
    """This function and the next take the `Parts` of _bridge/fast_path.py."""

def new_plain_callbacks(parts: object, /) -> PlainCallbacks: ...

_Progress: TypeAlias = Callable[[int, int], object] | None
# All but a plain tensor is its layout, dtype, shape, encoded attributes, and the role, type and tensor of each part.
_Item: TypeAlias = Tensor | tuple[str, str, Sequence[int], bytes, Sequence[tuple[str, str, Tensor]]]
# An encoded value, or the keys of a flat dict of all the items.
_Root: TypeAlias = bytes | list[str]

@final
class Reader:
    def summary(self) -> tuple[str, str, bytes, bytes]:
        """The format, the version, and encoded: the metadata, and the types in it that saving would not choose."""

    def names(self) -> list[str]: ...
    def devices(self) -> list[str]: ...
    def describe(self, position: int, /) -> bytes: ...
    def structure(self) -> tuple[_Root, Sequence[int]]:
        """What was saved, and the position of the entry that each of its items stands for."""

    def read(
        self, positions: Sequence[int], verify: bool, mmap: bool, placement: bytes | None, progress: _Progress, /
    ) -> list[_Item]:
        """`placement` is an encoded device, or a dict of them by saved device."""

    def verify(self, progress: _Progress, /) -> tuple[int, int]: ...

@final
class Writer:
    """For one thread at a time."""

    def add(self, name: str, item: _Item, encoding: bytes | None, progress: _Progress, /) -> None: ...
    def finish(self, progress: _Progress, /) -> None: ...
    def close(self) -> None: ...

def open_reader(source: object, /) -> Reader: ...
def open_writer(path: bytes, options: bytes, /) -> Writer: ...
def save(path: bytes, root: _Root, items: list[_Item], options: bytes, progress: _Progress, /) -> None:
    """This and the other saves take the items out of their list."""

def save_one_file(path: bytes, root: _Root, items: list[_Item], options: bytes, /) -> None:
    """Replaces the file at `path`, and no other. The options name the format."""

def serialize(name: bytes, root: _Root, items: list[_Item], options: bytes, progress: _Progress, /) -> bytes: ...
def save_in_chunks(
    name: bytes, root: _Root, items: list[_Item], options: bytes, write: Callable[[bytes, int], None], /
) -> None:
    """Calls `write` with each chunk and the size of them all. The extension of `name` may tell the format."""

def names_to_rename(source: Reader, options: bytes, /) -> bytes: ...
def convert(source: Reader | bytes, target: bytes, options: bytes, progress: _Progress, /) -> bytes: ...
def inherit_control_socket(watchdog_signal: int, descriptor: int | None, /) -> ControlSocket:
    """For a spawned worker's main thread. Once its host has gone, that thread gets the signal and a second to exit."""

def is_server_name(name: object, /) -> bool: ...
def random_server_name() -> str:
    """A name that nobody can guess, and that is not listed among those being served."""

def listen(name: str, /) -> Listener | None:
    """Returns None when the name is in use."""

def reserve_zeromq_endpoint() -> tuple[str, AddressReservation]:
    """A local endpoint that nobody can guess. It stays valid until the reservation is closed or dropped."""

def disown_tcp_sockets(host: str, port: int, /) -> None:
    """For a forked child: lets go of the sockets at this address, which belong to a library that it cannot use."""

def new_wake_signal() -> WakeSignal: ...
def wait_for_input(sources: tuple[_HasFileno | None, ...], timeout: float | None, /) -> list[object]:
    """The sources that have input or have ended. The wait is rounded up to a millisecond, and a signal ends it."""

def pack_copied_tensors(tensors: list[Tensor], limit: int, /) -> tuple[tuple[Tensor, ...], bytes]:
    """Empties `tensors`. Gives a copy of at most `limit` bytes, as flat blocks and the records that view them."""

def unpack_copied_tensors(blocks: list[Tensor], records: bytes, /) -> tuple[Tensor, ...]:
    """Empties `blocks`, and counts each as a copy."""

def take_eintr() -> bool:
    """Whether a signal has interrupted a system call of this thread, as `errno` tells, which this clears."""

def thread_state_id() -> int: ...
def trace_thread(state_id: int, callback: Callable[[Any], object], /) -> None:
    """For Python 3.11. That thread calls it with each frame that starts or resumes, and for each traced opcode."""

def set_before_frame(hook: Callable[[], object], /) -> None:
    """Has `hook` run before each frame that a link sends while an array library views shared memory."""

def is_host_gone() -> bool: ...
def pack_plain(value: object, depth: int, walk: object, /) -> bytes | bool:
    """Gives the packed value, False if that is not plain, or True if the walk gave up. `walk` is a `Walk`."""

def decode_plain(wire: list[Any], hint: object, depth: int, no_hint: object, decoder: object, /) -> Any:
    """Gives None for a wire that is no plain container or record. `decoder` is a `MessageDecoder`."""

def from_capsule(capsule: object, /) -> Tensor: ...
def surrender(tensor: Tensor, /) -> None:
    """Says that the library which owns this device memory has no other reference to it."""

def empty(shape: Sequence[int], dtype: str, zero: bool, /) -> Tensor: ...
def empty_for_arrival(shape: Sequence[int], dtype: str, /) -> Tensor:
    """For a tensor that arrives as a copy. It is this process's own, so a forked child's writes stay with the child."""

def reinterpret(tensor: Tensor, dtype: str, /) -> Tensor: ...
def view(tensor: Tensor, shape: Sequence[int], strides: Sequence[int], byte_shift: int, /) -> Tensor: ...
def clone_privately(tensor: Tensor, /) -> Tensor: ...
def share(tensor: Tensor, /) -> Tensor: ...
def quantize(source: Tensor, type_name: str, /) -> Tensor: ...
def check_quantized(blocks: Tensor, type_name: str, shape: Sequence[int], /) -> None: ...
def dequantize(blocks: Tensor, type_name: str, shape: Sequence[int], /) -> Tensor: ...
def dequantize_rows(blocks: Tensor, type_name: str, shape: Sequence[int], indices: Tensor, /) -> Tensor: ...
def matmul_t(blocks: Tensor, type_name: str, shape: Sequence[int], x: Tensor, /) -> Tensor: ...
def display_item(item: _Item, refusal: str, /) -> dict[str, str]: ...
def display_reader(reader: Reader, /) -> dict[str, str]: ...
def display_closed(path: bytes, /) -> dict[str, str]: ...
def display_collection(
    tensors: Sequence[tuple[str, _Item, str]],
    tensor_count: int,
    values: Sequence[tuple[str, str]],
    value_count: int,
    is_whole: bool,
    /,
) -> dict[str, str]: ...
def foreign_threads() -> dict[int, str]:
    """The system's id and name of each thread but this one and the extension's own, where the system lists them."""

def call_in_libraries(function: str, argument: int, /) -> None:
    """Calls each C function of this name, which takes one `int`. Wheels bring their own copies of libraries."""

def has_cuda_started() -> bool: ...
def flush_c_streams() -> None: ...
def path_to_reopen(descriptor: int, /) -> str:
    """A path that opens the descriptor's file anew. It is empty where the system has none."""

def close_in_forks(descriptor: int, /) -> None: ...
def has_shared_anonymous_memory() -> bool: ...
def prepare_pages_for_forks() -> None:
    """Lets go of the pages that the process can do without, and makes forks of it quicker."""

def own_inherited_memory() -> None:
    """Gives a forked child its own copy of the shared memory that it inherited, and lets its results be born shared."""

def pool_numpy(array_api: object, /) -> None: ...
def pool_torch() -> None: ...
def allocation_requests() -> int:
    """How many allocations NumPy and PyTorch have brought to tensorspan's allocator on this thread."""

def is_shared_range(address: int, nbytes: int, /) -> bool: ...
def lend_range(address: int, nbytes: int, /) -> tuple[int, int, tuple[int, ...]]:
    """The segment's descriptor and a pipe's write end, which are both the caller's, and where the range lies.

    The memory is not reused until every copy of the write end is closed.
    """

def borrow_range(segment: int, write_end: int, place: Sequence[int], /) -> Tensor:
    """Takes over both descriptors, and gives the bytes that another process lent."""

def stats() -> dict[str, int]: ...
def system_features() -> dict[str, bool]:
    """Which of the features in native/core/os/features.h this build has."""

def private_memory_in_use() -> int:
    """This process's resident private bytes, less those that `malloc` has free."""

def count_copy(nbytes: int, /) -> None: ...
