"""This work must be done before Node hears from Python, while an array library views shared memory."""

from collections.abc import Callable

from .. import _native

_actions: list[Callable[[], None]] = []


def _run_actions() -> None:
    for action in _actions:
        action()


def run_before_frames(action: Callable[[], None]) -> None:
    if not _actions:
        _native.set_before_frame(_run_actions)
    if action not in _actions:
        _actions.append(action)
