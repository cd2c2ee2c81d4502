"""Gives each worker its own stream of each generator that the system seeded. One that a module seeded is kept."""

import pickle
import random
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial, wraps
from importlib.machinery import ModuleSpec
from typing import Any


class _AfterImport:
    """Acts on each of some modules the moment that it has run, before its importer can take a name from it."""

    def __init__(self, actions: dict[str, Callable[[Any], None]]) -> None:
        self._actions = actions

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._actions:
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        loader: Any = spec and spec.loader
        if loader is None:
            return spec
        run = loader.exec_module

        def run_and_act(module: Any) -> None:
            run(module)
            if action := self._actions.pop(module.__name__, None):
                del loader.exec_module
                action(module)

        loader.exec_module = run_and_act
        return spec


def _is_given(args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    """Whether a call of a `seed` function has a seed."""
    return (args[0] if args else kwargs.get("a", kwargs.get("seed"))) is not None


class RandomStreams(ExitStack):
    """The imports run inside this context manager, which watches how each generator is seeded."""

    def __init__(self) -> None:
        super().__init__()
        self._is_seeded = {"random": False, "numpy.random": False}
        self._system_seeds: set[int] = set()
        """The seeds that NumPy's generators and PyTorch's have had from the system."""
        self._unseeded_ids: set[int] = set()
        """The instances of `random.Random` that the system seeded."""
        self._renewals: list[Callable[[], object]] = []

    def __enter__(self) -> "RandomStreams":
        self._watch_global(random, "getstate", "setstate")
        self._watch(random.Random, "seed", self._note_instance_seed)
        self._watch(random.Random, "setstate", lambda args, *_: self._unseeded_ids.discard(id(args[0])))
        actions: dict[str, Callable[[Any], None]] = {
            "numpy.random": lambda module: self._watch_global(module, "get_state", "set_state"),
            "numpy.random.bit_generator": lambda module: self._watch(module, "randbits", self._note_system_seed),
            "torch": self._watch_torch,
        }
        for name in actions.keys() & sys.modules.keys():
            actions.pop(name)(sys.modules[name])
        finder = _AfterImport(actions)
        sys.meta_path.insert(0, finder)
        self.callback(lambda: finder in sys.meta_path and sys.meta_path.remove(finder))
        return self

    def plan(self, find: Callable[[type], Iterable[Any]]) -> None:
        """Call this after the imports. `find` gives the instances of a class."""
        if self._is_seeded["random"]:
            # Python itself seeds this one anew in each fork.
            self._renewals.append(partial(random.setstate, random.getstate()))
        self._renewals += [each.seed for each in find(random.Random) if id(each) in self._unseeded_ids]
        if numpy_random := sys.modules.get("numpy.random"):
            if not self._is_seeded["numpy.random"]:
                self._renewals.append(numpy_random.seed)
            for each in find(numpy_random.BitGenerator):
                entropy = getattr(each._seed_seq, "entropy", None)
                is_global = each is numpy_random.mtrand._rand._bit_generator
                if isinstance(entropy, int) and entropy in self._system_seeds and not is_global:
                    self._renewals.append(each.__init__)
        torch = sys.modules.get("torch")
        if torch and torch.default_generator.initial_seed() in self._system_seeds:
            self._renewals.append(torch.default_generator.seed)

    def renew_in_worker(self) -> None:
        for renew in self._renewals:
            renew()

    def _watch(self, owner: Any, name: str, note: Callable[[Sequence[Any], dict[str, Any], Any], object]) -> None:
        """Until the imports are over, `note` gets the arguments and the result of each call of the function."""
        function = getattr(owner, name)
        is_over = False

        @wraps(function)
        def watched(*args: Any, **kwargs: Any) -> Any:
            result = function(*args, **kwargs)
            if not is_over:
                note(args, kwargs, result)
            return result

        @self.callback
        def restore() -> None:
            nonlocal is_over
            is_over = True
            if getattr(owner, name) is watched:
                setattr(owner, name, function)

        setattr(owner, name, watched)

    def _watch_global(self, module: Any, get_state: str, set_state: str) -> None:
        name, is_seeded = module.__name__, self._is_seeded
        # Code that saves the state, seeds, and puts the state back, leaves the stream as seeded as it was.
        saved: dict[int, bool] = {}

        def note_seed(args: Sequence[Any], kwargs: dict[str, Any], _: Any) -> None:
            is_seeded[name] = _is_given(args, kwargs)

        def note_get(_: Sequence[Any], __: dict[str, Any], state: Any) -> None:
            saved[hash(pickle.dumps(state))] = is_seeded[name]

        def note_set(args: Sequence[Any], kwargs: dict[str, Any], _: Any) -> None:
            is_seeded[name] = saved.get(hash(pickle.dumps(*args, *kwargs.values())), True)

        self._watch(module, "seed", note_seed)
        self._watch(module, get_state, note_get)
        self._watch(module, set_state, note_set)

    def _watch_torch(self, torch: Any) -> None:
        self._system_seeds.add(torch.default_generator.initial_seed())
        for owner in (torch, torch.random):
            self._watch(owner, "seed", self._note_system_seed)

    def _note_system_seed(self, _: Sequence[Any], __: dict[str, Any], seed: int) -> None:
        self._system_seeds.add(seed)

    def _note_instance_seed(self, args: Sequence[Any], kwargs: dict[str, Any], _: Any) -> None:
        (self._unseeded_ids.discard if _is_given(args[1:], kwargs) else self._unseeded_ids.add)(id(args[0]))
