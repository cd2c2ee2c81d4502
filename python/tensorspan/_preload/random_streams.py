"""Gives each worker its own stream of each generator that the system seeded. One that a module seeded is kept."""

import pickle
import random
import sys
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from .watch import ImportWatch


def _has_seed(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return (args[0] if args else kwargs.get("a", kwargs.get("seed"))) is not None


class _GlobalStream:
    """The generator behind the functions of `random` or of `numpy.random`."""

    def __init__(self) -> None:
        self.is_seeded = False
        self._saved: dict[int, bool] = {}
        """`is_seeded` for each state that was saved, since code may seed for a while and then put the state back."""

    def follow(self, watch: ImportWatch, get_state: str, set_state: str, module: Any) -> None:
        watch.wrap(module, "seed", self._seed)
        watch.wrap(module, get_state, self._get_state)
        watch.wrap(module, set_state, self._set_state)

    def _seed(self, seed: Callable[..., None], /, *args: Any, **kwargs: Any) -> None:
        seed(*args, **kwargs)
        self.is_seeded = _has_seed(args, kwargs)

    def _get_state(self, get_state: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        state = get_state(*args, **kwargs)
        self._saved[hash(pickle.dumps(state))] = self.is_seeded
        return state

    def _set_state(self, set_state: Callable[[Any], None], state: Any) -> None:
        set_state(state)
        self.is_seeded = self._saved.get(hash(pickle.dumps(state)), True)


class RandomStreams:
    def __init__(self, watch: ImportWatch) -> None:
        self._python, self._numpy = _GlobalStream(), _GlobalStream()
        self._system_seeds: set[int] = set()
        """The seeds that NumPy's generators and PyTorch's have had from the system."""
        self._unseeded_ids: set[int] = set()
        """The instances of `random.Random` that the system seeded."""
        self._renewals: list[Callable[[], object]] = []

        self._python.follow(watch, "getstate", "setstate", random)
        watch.wrap(random.Random, "seed", self._seed_instance)
        watch.wrap(random.Random, "setstate", self._set_instance_state)
        watch.after_import("numpy.random", partial(self._numpy.follow, watch, "get_state", "set_state"))
        watch.after_import("numpy.random.bit_generator", lambda module: watch.wrap(module, "randbits", self._draw_seed))
        watch.after_import("torch", partial(self._follow_torch, watch))

    def plan(self, find: Callable[[type], Iterable[Any]]) -> None:
        """Call this after the imports. `find` gives the instances of a class."""
        if self._python.is_seeded:
            # Python itself seeds this one anew in each fork.
            self._renewals.append(partial(random.setstate, random.getstate()))
        self._renewals += [each.seed for each in find(random.Random) if id(each) in self._unseeded_ids]
        if numpy_random := sys.modules.get("numpy.random"):
            if not self._numpy.is_seeded:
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

    def _follow_torch(self, watch: ImportWatch, torch: Any) -> None:
        self._system_seeds.add(torch.default_generator.initial_seed())
        for owner in (torch, torch.random):
            watch.wrap(owner, "seed", self._draw_seed)

    def _draw_seed(self, draw: Callable[..., int], /, *args: Any) -> int:
        self._system_seeds.add(seed := draw(*args))
        return seed

    def _seed_instance(self, seed: Callable[..., None], instance: random.Random, /, *args: Any, **kwargs: Any) -> None:
        seed(instance, *args, **kwargs)
        (self._unseeded_ids.discard if _has_seed(args, kwargs) else self._unseeded_ids.add)(id(instance))

    def _set_instance_state(self, set_state: Callable[..., None], instance: random.Random, state: Any) -> None:
        set_state(instance, state)
        self._unseeded_ids.discard(id(instance))
