"""Judges, from the frames of a running call, whether an exception there would leave something half done."""

import os
from dataclasses import dataclass
from enum import IntEnum
from types import CodeType, FrameType

from .. import PACKAGE_FOLDER
from .bytecode import places_in

_LIBRARY = os.path.dirname(os.__file__) + os.sep


def _files(folder: str, names: str) -> tuple[str, ...]:
    return tuple(folder + name for name in names.split())


_SYNCHRONIZING = _files(_LIBRARY, "threading.py queue.py weakref.py _weakrefset.py logging/")
"""These modules keep locks and lists consistent only if neither they nor what they call is interrupted."""
_COORDINATING = _files(_LIBRARY, "subprocess.py concurrent/ multiprocessing/")
"""These files are like `_SYNCHRONIZING`, but their loops can last as long as the work that they wait for."""
_CALLING_THROUGH = (
    *_files(_LIBRARY, "contextlib.py warnings.py _py_warnings.py selectors.py tempfile.py asyncio/"),
    *_files(PACKAGE_FOLDER, "_bridge/ _values/ _pyodide/ _serve/"),
)
"""The functions in these files must not be interrupted, but the user's code that they call can be."""
_IMPORTING = "<frozen importlib"
_NEVER_INTERRUPTED = (
    # An extension module that is interrupted halfway through its import may never import again.
    _IMPORTING,
    *_files(PACKAGE_FOLDER + "_bridge/", "cancel/interrupts.py cancel/instruction_watch.py modes/library_modes.py"),
    *_files(PACKAGE_FOLDER + "_pyodide/", "interrupts.py status.py"),
)
_DATA_LOADER = os.path.join("torch", "utils", "data", "dataloader.py")
"""PyTorch's data loader starts a process and then lists it, and would never end one that it had not listed."""
_OVERDUE = 0.5
"""After this many seconds a cancel may end a loop in `_COORDINATING`."""
_OUTERMOST = ("Interrupts.run", "FastPath.serve")
"""The frames of a call start at one of these functions."""


class Guard(IntEnum):
    """What keeps a cancel from being raised, from the weakest to the strongest."""

    NONE = 0
    SYNCHRONIZING = 1
    """The call is in a lock, a queue or the like, or in a finalizer. A wait there may be ended."""
    ENTERING = 2
    """A `with` is being entered. A wait in it may be ended once it is long."""
    CLEANING_UP = 3
    """A `with` is being left, a `finally` block runs, or a module is being imported."""


_PATIENCE = {Guard.NONE: 0, Guard.SYNCHRONIZING: 0.02, Guard.ENTERING: 2, Guard.CLEANING_UP: float("inf")}
"""The seconds before a cancel ends a wait. A brief one, as for a thread to start, is better left to finish."""


@dataclass(frozen=True)
class CallStack:
    open_frames: list[FrameType]
    """The frames in which the cancel can be raised, now or once the frames that they have called return."""
    may_end_wait: bool
    """Whether the cancel can be raised out of a wait in the innermost frame."""


def _frames_of_call(frame: FrameType | None) -> list[FrameType]:
    """Lists the outermost frame first. The caller of a callback is not part of the calls that the callback makes."""
    frames = []
    while frame is not None:
        frames.append(frame)
        if _is_outermost(frame.f_code):
            break
        frame = frame.f_back
    return frames[::-1]


def is_importing(frame: FrameType | None) -> bool:
    """Whether the call or the thread that has this frame is inside an import."""
    return any(each.f_code.co_filename.startswith(_IMPORTING) for each in _frames_of_call(frame))


def _is_outermost(code: CodeType) -> bool:
    return code.co_qualname in _OUTERMOST and code.co_filename.startswith(PACKAGE_FOLDER)


def _guard_of_function(code: CodeType, is_entering: bool, is_overdue: bool) -> Guard:
    if code.co_name == "__exit__" or (code.co_filename.startswith(_NEVER_INTERRUPTED) and not _is_outermost(code)):
        return Guard.CLEANING_UP
    if code.co_filename.startswith(_SYNCHRONIZING) or code.co_name == "__del__":
        return Guard.SYNCHRONIZING
    if code.co_filename.startswith(_COORDINATING) and not is_overdue:
        return Guard.SYNCHRONIZING
    # asyncio's own cancel ends an `await` in the last two, which a task group relies on.
    if is_entering or code.co_name in ("__enter__", "enter_context", "__aenter__", "__aexit__"):
        return Guard.ENTERING
    return Guard.NONE


def is_stop(code: CodeType, offset: int) -> bool:
    places = places_in(code)
    ends_its_round = code.co_filename.startswith(_COORDINATING) or code.co_filename.endswith(_DATA_LOADER)
    return offset in (places.loop_starts if ends_its_round else places.stops)


def inspect_call(innermost: FrameType | None, waited: float) -> CallStack:
    """`waited` is the seconds for which the cancel has been held off."""
    guard, is_entering, open_frames = Guard.NONE, False, []
    for frame in _frames_of_call(innermost):
        code = frame.f_code
        guard = max(guard, _guard_of_function(code, is_entering, waited > _OVERDUE))
        if guard is Guard.CLEANING_UP:
            break
        if guard is Guard.NONE and not code.co_filename.startswith(_CALLING_THROUGH):
            open_frames.append(frame)
        places = places_in(code) if code.co_exceptiontable else None
        is_entering = places is not None and frame.f_lasti in places.entering
        if places and frame.f_lasti in places.cleaning_up:
            guard = Guard.CLEANING_UP
    return CallStack(open_frames, waited >= _PATIENCE[guard])
