"""Reads and writes the modes that array libraries keep for each thread, such as `no_grad` and `autocast`.

No library is imported for this. None has a public way to do it, so a mode that a version lacks is left out.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from itertools import groupby
from operator import attrgetter
from threading import RLock, Thread, local
from typing import Any

Values = list[Any]
"""The list has a value for each mode of the libraries that had been imported when it was read."""


@dataclass(frozen=True)
class _Mode:
    get: Callable[[], Any]
    set: Callable[[Any], object]
    is_process_wide: bool = False
    default: Any = None
    """The default of a process-wide mode. A new thread shows the defaults of the other modes."""
    summary: Callable[[], bytes] | None = None
    """Neighbouring modes may share a quicker function, whose result determines all of their values."""


def _thread_attribute(owner: local, name: str) -> _Mode:
    # `getattr` would pay for an exception while the attribute is missing.
    return _Mode(lambda: owner.__dict__.get(name), partial(setattr, owner, name))


def _global(module: str, name: str, default: Any) -> _Mode:
    variables = vars(import_module(module))
    get, set_value = partial(variables.get, name, default), partial(variables.__setitem__, name)
    return _Mode(get, set_value, is_process_wide=True, default=default)


def _torch_stack(length: Callable[[], int], at: Callable[[int], Any], push: Any, pop: Callable[[], Any]) -> _Mode:
    def set_stack(modes: tuple[Any, ...]) -> None:
        for _ in range(length()):
            pop()
        for mode in modes:
            push(mode)

    return _Mode(lambda: tuple(map(at, range(count))) if (count := length()) else (), set_stack)


def _torch_inference(core: Any) -> Iterator[_Mode]:
    def set_inference(is_on: bool) -> None:
        # There is only a guard, which restores what it found. The second one finds the new state.
        guards = []
        for _ in range(2):
            guards.append(core._InferenceMode(is_on))
            guards[-1].__enter__()
        for guard in guards:
            guard.__exit__(None, None, None)

    yield _Mode(core.is_inference_mode_enabled, set_inference)


def _torch_autograd(core: Any) -> Iterator[_Mode]:
    yield _Mode(core.is_grad_enabled, core._set_grad_enabled)
    yield _Mode(core._is_fwd_grad_enabled, core._set_fwd_grad_enabled)
    yield _Mode(core._is_multithreading_enabled, core._set_multithreading_enabled)
    autograd = core._autograd
    top = autograd._top_saved_tensors_default_hooks

    def get_hooks() -> tuple[Any, ...]:
        if top(True) is None:
            return ()
        hooks = set_hooks(())
        set_hooks(hooks)
        return hooks

    def set_hooks(hooks: tuple[Any, ...]) -> tuple[Any, ...]:
        """Returns the hooks that it replaces."""
        before = []
        while pair := top(True):
            before.append(pair)
            autograd._pop_saved_tensors_default_hooks()
        for pair in hooks:
            autograd._push_saved_tensors_default_hooks(*pair)
        return tuple(reversed(before))

    yield _Mode(get_hooks, set_hooks)


def _summary_of_autocast(core: Any, devices: Sequence[str]) -> Callable[[], bytes] | None:
    from ..._native import new_autocast_reader

    with suppress(AttributeError, KeyError):
        numbers = {name.lower(): kind.value for name, kind in core._autograd.DeviceType.__members__.items()}
        numbers[core._get_privateuse1_backend_name()] = numbers["privateuseone"] = numbers["privateuse1"]
        if reader := new_autocast_reader(core.__file__, [numbers[device] for device in devices]):
            return reader.read
    return None


def _torch_autocast(core: Any) -> Iterator[_Mode]:
    increment, decrement = core.autocast_increment_nesting, core.autocast_decrement_nesting

    def get_nesting() -> Any:
        increment()
        return decrement()

    def set_nesting(depth: int) -> None:
        change = depth - get_nesting()
        for _ in range(abs(change)):
            (increment if change > 0 else decrement)()

    def mode(get: Callable[[], Any], set_value: Callable[[Any], object], summary: Any = None) -> _Mode:
        # The cache of cast weights knows neither their dtype nor that another call has changed them.
        return _Mode(get, lambda value: (set_value(value), core.clear_autocast_cache()), summary=summary)

    yield mode(get_nesting, set_nesting)
    yield mode(core.is_autocast_cache_enabled, core.set_autocast_cache_enabled)
    devices = getattr(core, "_autocast_supported_devices", lambda: ("cpu", "cuda", "mps", "xpu"))()
    summary = _summary_of_autocast(core, devices)
    for device in devices:
        yield mode(partial(core.is_autocast_enabled, device), partial(core.set_autocast_enabled, device), summary)
        yield mode(partial(core.get_autocast_dtype, device), partial(core.set_autocast_dtype, device), summary)


def _torch_overrides(core: Any) -> Iterator[_Mode]:
    """The default device is a function mode."""
    yield _torch_stack(
        core._len_torch_function_stack,
        core._get_function_stack_at,
        core._push_on_torch_function_stack,
        core._pop_torch_function_stack,
    )
    yield _torch_stack(
        core._len_torch_dispatch_stack,
        core._get_dispatch_stack_at,
        core._push_on_torch_dispatch_stack,
        partial(core._pop_torch_dispatch_stack, None),
    )
    yield _thread_attribute(sys.modules["torch"]._GLOBAL_DEVICE_CONTEXT, "device_context")
    yield _global("torch.utils._device", "CURRENT_DEVICE", None)
    for flag in ("torch_dispatch_mode", "non_infra_torch_dispatch_mode"):
        yield _global("torch.utils._python_dispatch", f"_is_in_{flag}", False)
    yield _Mode(core._get_torch_function_state, core._set_torch_function_state)


def _torch(torch: Any) -> Iterator[_Mode]:
    yield _Mode(torch.get_default_dtype, torch.set_default_dtype, is_process_wide=True, default=torch.float32)
    # Setting inference mode also sets those of autograd, so it comes first.
    for group in (_torch_inference, _torch_autograd, _torch_overrides, _torch_autocast):
        with suppress(AttributeError, ImportError):
            yield from group(torch._C)


def _jax(_: Any) -> Iterator[_Mode]:
    config = sys.modules["jax._src.config"]
    native = config.config_ext

    def set_local(option: Any, value: Any) -> None:
        option.set_local(value)
        if hook := getattr(option, "_update_thread_local_hook", None):
            hook(None if value is native.unset else value)

    candidates = (*vars(config).values(), *config.config_states.values())
    for option in {id(each): each for each in candidates if isinstance(each, native.Config)}.values():
        yield _Mode(option.get_local, partial(set_local, option))
    meshes = sys.modules["jax._src.mesh"].thread_resources
    yield _Mode(lambda: getattr(meshes, "env", None), partial(setattr, meshes, "env"))
    yield _Mode(lambda: meshes.stack[:], lambda stack: setattr(meshes, "stack", stack[:]))


def _numpy(numpy: Any) -> Iterator[_Mode]:
    # From NumPy 2 the error state is a context variable.
    if "geterrobj" in vars(numpy):
        yield _Mode(lambda: numpy.geterrobj()[:], lambda state: numpy.seterrobj(state[:]))


_unseen = {"torch": _torch, "jax": _jax, "numpy": _numpy}
_discovering = RLock()
_modes: list[_Mode] = []
_defaults: Values = []
_readers: list[Callable[[], Values]] = []
"""Each gives the values of a run of `_modes`."""
_module_count = 0
"""The size of `sys.modules` when no library was left to add."""
process_wide: list[int] = []
"""The indices of the modes that all threads share."""


def _with_default_values(modes: list[_Mode]) -> list[tuple[_Mode, Any]]:
    found: list[tuple[_Mode, Any]] = []

    def find() -> None:
        for mode in modes:
            with suppress(TypeError, RuntimeError):
                found.append((mode, mode.default if mode.is_process_wide else mode.get()))

    thread = Thread(target=find)
    try:
        thread.start()
    except RuntimeError:
        # With no thread to be had, this one's values are the best guess.
        find()
    else:
        thread.join()
    return found


def _reader(getters: list[Callable[[], Any]], summary: Callable[[], bytes] | None) -> Callable[[], Values]:
    def read_each() -> Values:
        return [get() for get in getters]

    if summary is None:
        return read_each
    known: dict[bytes, Values] = {}
    return lambda: known.get(key := summary()) or known.setdefault(key, read_each())


def _add_modes(name: str) -> None:
    with _discovering:
        if name not in _unseen:
            return
        modes: list[_Mode] = []
        with suppress(AttributeError, KeyError):
            modes.extend(_unseen[name](sys.modules[name]))
        del _unseen[name]
        for mode, default in _with_default_values(modes) if modes else ():
            if mode.is_process_wide:
                process_wide.append(len(_modes))
            _modes.append(mode)
            _defaults.append(default)
        runs = groupby(_modes, attrgetter("summary"))
        _readers[:] = [_reader([mode.get for mode in run], summary) for summary, run in runs]


def _discover() -> None:
    global _module_count
    count = len(sys.modules)
    for name in tuple(_unseen):
        if module := sys.modules.get(name):
            if getattr(module.__spec__, "_initializing", False):
                count = 0
            else:
                _add_modes(name)
    _module_count = count


def read() -> Values:
    if len(sys.modules) != _module_count:
        _discover()
    values: Values = []
    for reader in _readers:
        values += reader()
    return values


def with_defaults(values: Values, length: int) -> Values:
    """Adds the default modes of the libraries that have been imported since `values` were read."""
    return values + _defaults[len(values) : length] if len(values) < length else values


def write(values: Values, current: Values) -> None:
    """`current` is what `read` has just given, and is as long as `values`."""
    if values != current:
        for mode, value in zip(_modes, values, strict=False):
            if (now := mode.get()) is not value and now != value:
                mode.set(value)
