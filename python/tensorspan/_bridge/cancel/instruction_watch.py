"""Has a thread report each instruction of chosen functions before it runs it. What the report raises is raised there.

A signal's handler, or another thread, sees a call only wherever it happens to be, and a loop may spend nearly all its
time where it cannot be stopped. So the call itself is made to ask.
"""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from threading import get_ident
from types import CodeType, FrameType
from typing import Any

Report = Callable[[FrameType, int], None]
"""A report gets the frame and the instruction's offset. It may also be told of functions that are not watched."""


@dataclass(frozen=True)
class WatchedThread:
    ident: int
    state_id: int = 0
    """The interpreter's own id for the thread. Only Python 3.11 needs it."""
    tracer: Any = None
    """A debugger's trace function, which a watch displaces on Python 3.11."""


if sys.version_info >= (3, 12):
    _EVENTS = sys.monitoring.events.INSTRUCTION | sys.monitoring.events.PY_START
    _watches: dict[int, "InstructionWatch"] = {}
    _tools: list[int] = []

    def this_thread() -> WatchedThread:
        return WatchedThread(get_ident())

    def _on_event(code: CodeType, offset: int) -> None:
        if watch := _watches.get(get_ident()):
            watch.report(sys._getframe(1), offset)

    def _tool() -> int:
        if not _tools:
            # Python sets the other ids aside for debuggers, coverage and profilers, so those come last.
            tool = next(each for each in (4, 3, 5, 2, 1, 0) if sys.monitoring.get_tool(each) in (None, "tensorspan"))
            if sys.monitoring.get_tool(tool) is None:
                sys.monitoring.use_tool_id(tool, "tensorspan")
            sys.monitoring.register_callback(tool, sys.monitoring.events.INSTRUCTION, _on_event)
            sys.monitoring.register_callback(tool, sys.monitoring.events.PY_START, _on_event)
            _tools.append(tool)
        return _tools[0]

    class InstructionWatch:
        def __init__(self, thread: WatchedThread, report: Report) -> None:
            self.report = report
            self._thread = thread.ident
            # The keys are ids, since the code of two functions can be equal.
            self._codes: dict[int, CodeType] = {}

        def add(self, frames: Iterable[FrameType]) -> None:
            """Any thread may call this. Later calls of the same functions are watched too."""
            _watches[self._thread] = self
            for frame in frames:
                self._codes[id(frame.f_code)] = frame.f_code
                sys.monitoring.set_local_events(_tool(), frame.f_code, _EVENTS)

        def stop(self) -> None:
            """Any thread may call this. Another thread's watch of the same function lapses until its next `add`."""
            if _watches.get(self._thread) is self:
                _watches.pop(self._thread, None)
            for code in list(self._codes.values()):
                sys.monitoring.set_local_events(_tool(), code, 0)

else:
    from ..._native import thread_state_id, trace_thread

    def this_thread() -> WatchedThread:
        tracer = sys.gettrace()
        return (
            tracer.thread
            if isinstance(tracer, InstructionWatch)
            else WatchedThread(get_ident(), thread_state_id(), tracer)
        )

    class InstructionWatch:
        """`sys.settrace` reaches only the thread that calls it, so the extension sets this as the trace function."""

        def __init__(self, thread: WatchedThread, report: Report) -> None:
            self.thread = thread
            self._report = report
            self._codes: dict[int, CodeType] = {}

        def __call__(self, frame: FrameType) -> None:
            if id(frame.f_code) in self._codes:
                frame.f_trace_opcodes = True
                self._report(frame, frame.f_lasti)
            else:
                self._report(frame, -1)

        def add(self, frames: Iterable[FrameType]) -> None:
            """Any thread may call this. Later calls of the same functions are watched too."""
            for frame in frames:
                self._codes[id(frame.f_code)] = frame.f_code
                frame.f_trace_opcodes = True
            trace_thread(self.thread.state_id, self)

        def stop(self) -> None:
            """This has no effect from another thread, so the report must stop a watch that is not wanted."""
            tracer: object = sys.gettrace()
            if tracer is self:
                sys.settrace(self.thread.tracer)
