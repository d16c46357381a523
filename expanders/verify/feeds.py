"""Inputs on which a whole model runs.

A model says little of how its free sizes relate, and nothing of what its integers mean. So candidates are
made from the equations that its ops imply and from its names, and the first on which it runs is taken.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from math import prod
from typing import Any, Callable

import numpy as np

from expanders.expansion.options import Options
from expanders.ir import dtypes, shapes, sizes
from expanders.ir.arrays import Array, numpy_dtype, rounded
from expanders.ir.shapes import Shape
from expanders.ir.tensor import Tensor
from expanders.onnx import adapting, protos, targets
from expanders.onnx.models import Conversion, Model
from expanders.onnx.nodes import OnnxOp
from expanders.support.errors import Declined, brief
from expanders.verify import samples
from expanders.verify.runtimes import DEFINITIONS, ONNXRUNTIME, CannotRun, Feed, ModelRunner
from expanders.verify.stand_ins import Equations

# For a model with a cache: the batch, the new tokens and the past ones. A prompt, and one step after it.
_STEPS = (2, 5, 0), (1, 1, 4)
_SIZES = (3, 4, 8, 2, 16, 1, 5, 6, 12, 24, 32, 64, 224, 512, 4096)
_RANKS = (3, 2, 4, 1, 5)
_RANDOM_CANDIDATES = 2000
# How many candidates are tried, by what has to run them.
_ATTEMPTS = {ONNXRUNTIME: 600, DEFINITIONS: 20}
# After so many candidates that all meet one missing feature, no other is tried.
_SAME_CAUSE = 20
_MOST_ELEMENTS = 2**24
# Integers are tried below each of these limits, until the model takes them.
_LIMITS = (64, 8, 4, 2)


def sample_feeds(model: Model, runner: ModelRunner, seed: int) -> list[Feed]:
    """One feed, or one for each kind of step of a model with a cache."""
    search = _Search(model, seed)
    try:
        return search.found(runner, _ATTEMPTS[runner.by])
    except CannotRun as error:
        if runner.refusal:
            raise
        # Its kernel for some op may lack a feature that the model uses.
        runner.refusal = CannotRun("onnxruntime takes none")
        try:
            return search.found(runner, _ATTEMPTS[runner.by])
        except CannotRun:
            raise error from None


class _Search:
    def __init__(self, model: Model, seed: int) -> None:
        self._model, self._seed = model, seed
        self._equations = _equations(model) if model.inputs.options else []
        self.inputs = [x for x in model.inputs.tensors if not x.notes["default"]]
        self._roles = _roles(model)
        self._labels = {
            size.name: model.inputs.labels.get(sizes.key(size), "")
            for x in self.inputs
            for _, size in _free_sizes(x.shape)
        }

    def found(self, run: Callable[[Feed], object], attempts: int) -> list[Feed]:
        for x in self.inputs:
            if x.dtype not in dtypes.ALL:
                raise Declined(
                    f"no sample can be drawn for {brief(x.name)}, which is of {x.dtype or 'no type'}"
                )
        has_cache = any("past" in label.lower() for label in self._labels.values())
        found, causes = [], []
        for step in _STEPS if has_cache else _STEPS[:1]:
            for tried in itertools.islice(_distinct(self._candidates(step)), attempts):
                try:
                    found.append(self._accepted(tried, run))
                    break
                except CannotRun as error:
                    causes.append(error.reason)
                    if (
                        len(causes) >= _SAME_CAUSE
                        and len(set(causes)) == 1
                        and re.search("support|implement", causes[0])
                    ):
                        break
        if not found:
            cause = f" ({causes[0]})" if causes else ""
            raise CannotRun(f"the model runs on no sample inputs{cause}; give some with --inputs")
        return found

    def _candidates(self, step: tuple[int, int, int]) -> Iterator[list[Shape]]:
        declared = [x.shape for x in self.inputs]
        is_unranked = [
            shape == shapes.UNKNOWN_RANK or any(map(sizes.is_leading, shape)) for shape in declared
        ]
        ranked = [shape for shape, unranked in zip(declared, is_unranked) if not unranked]
        first: dict[str, Any] = {}
        named_alike = [
            (first.setdefault(label, size), size)
            for shape in ranked
            for _, size in _free_sizes(shape)
            if (label := self._labels[size.name])
        ]
        # Exporters give one name to sizes that differ, so last of all nothing is taken to be equal.
        systems = [
            Equations(ranked, pairs) for pairs in ([*named_alike, *self._equations], self._equations, ())
        ]
        axes = {size.name: (at, len(shape)) for shape in ranked[::-1] for at, size in _free_sizes(shape)}
        choices = self._choices(step, axes)
        for choice, system in _in_turns(choices, systems):
            numbers = system.numbers({name: choice(name) for name in system.free})
            is_allowed = all(
                size > 0 or (size == 0 and "past" in self._labels[name]) for name, size in numbers.items()
            )
            if not (is_allowed and system.hold(numbers)):
                continue
            for rank in _RANKS if any(is_unranked) else _RANKS[:1]:
                tried = [
                    tuple(choice((at, rank)) for at in range(rank))
                    if unranked
                    else tuple(sizes.evaluate(size, numbers.__getitem__) for size in shape)
                    for shape, unranked in zip(declared, is_unranked)
                ]
                if all(prod(new) <= _MOST_ELEMENTS or new == old for new, old in zip(tried, declared)):
                    yield tried

    def _choices(
        self, step: tuple[int, int, int], axes: Mapping[str, tuple[int, int]]
    ) -> list[Callable[[Any], int]]:
        """Each gives a number for a free size, which is known by its name or by its axis and its rank."""
        pool = [*dict.fromkeys([*_stated_sizes(self._model), *_SIZES])]
        random = np.random.default_rng(self._seed)

        attrs = (attr for node in protos.all_nodes(self._model.proto) for attr in node.attribute)
        windows = [attr.i for attr in attrs if attr.name == "local_window_size" and attr.i > 0]

        def by_name(name: Any) -> int | None:
            label, (batch, length, past) = self._labels.get(name, "").lower(), step
            if "sliding" in label:
                # Such a cache has a fixed capacity.
                return max(windows, default=past)
            if "total" in label or "+" in label:
                return past + length
            return (
                past if "past" in label else batch if "batch" in label else length if "seq" in label else None
            )

        def by_axis(last: int, others: Sequence[int], heeds_names: bool) -> Callable[[Any], int]:
            def choice(name: Any) -> int:
                at, rank = axes.get(name, name)
                if heeds_names and (number := by_name(name)) is not None:
                    return number
                return last if at == rank - 1 and at else others[min(at, len(others) - 1)]

            return choice

        def at_random() -> Callable[[Any], int]:
            return lambda name: int(random.choice(pool[:12] if random.random() < 0.5 else _SIZES[:6]))

        regular = [by_axis(last, (2, 3, 4), True) for last in (5, *pool)]
        regular += [by_axis(size, (batch, size), False) for size in _SIZES for batch in (size, 1)]
        # An image whose channels are free too.
        regular += [by_axis(size, (1, channels, size), False) for size in (8, 32) for channels in pool[:12]]
        return [*regular, *(at_random() for _ in range(_RANDOM_CANDIDATES))]

    def _accepted(self, tried: Sequence[Shape], run: Callable[[Feed], object]) -> Feed:
        random = np.random.default_rng(self._seed)
        lengths = self._lengths(tried)
        known = {x.name: self._by_role(x, shape, lengths, random) for x, shape in zip(self.inputs, tried)}
        integers = [(x, shape) for x, shape in zip(self.inputs, tried) if known[x.name] is None]
        feed = {**known, **{x.name: np.ones(shape, x.dtype) for x, shape in integers}}
        try:
            run(feed)
        except CannotRun:
            if not integers:
                raise
            run(feed := {**feed, **{x.name: np.zeros(shape, x.dtype) for x, shape in integers}})
        for x, shape in integers:
            # A few integers that are no indices may be a shape or a count, where a large one would cost much.
            is_data = (
                len(shape) > 1 or prod(shape) > 8 or re.search("ind|ids|label|target", self._roles[x.name])
            )
            for limit in _LIMITS if is_data else ():
                # They differ as far as they can, since a scatter may not be given one index twice.
                values = np.resize(random.permutation(limit), shape).astype(x.dtype)
                with suppress(CannotRun):
                    run({**feed, x.name: values})
                    feed[x.name] = values
                    break
        return feed

    def _lengths(self, tried: Sequence[Shape]) -> tuple[int, int]:
        """How many tokens are new, and how many are in the cache."""
        caches = [
            shape[-2]
            for x, shape in zip(self.inputs, tried)
            if "past" in self._roles[x.name] and len(shape) > 3
        ]
        return next((shape[1] for shape in tried if len(shape) in (2, 3)), 1), min(caches, default=0)

    def _by_role(
        self, x: Tensor, shape: Shape, lengths: tuple[int, int], random: np.random.Generator
    ) -> Array | None:
        """None for integers that may mean anything."""
        role, (length, past) = self._roles[x.name], lengths
        if x.dtype in dtypes.INEXACT:
            return samples.draw(
                random, "positive" if re.search(r"scale|\bvar", role) else "ordinary", shape, x.dtype
            )
        if "mask" in role:
            return np.ones(shape, x.dtype)
        if "seqlens_k" in role or "total_seq" in role:
            return np.full(shape, past + length - ("seqlens_k" in role), x.dtype)
        if "position" in role and len(shape) > 1:
            return rounded(np.broadcast_to(past + np.arange(shape[-1]), shape).copy(), x.dtype)
        if x.dtype == "bool":
            return np.asarray(random.random(shape) < 0.5)
        if numpy_dtype(x.dtype).itemsize == 1:
            return np.asarray(random.integers(256, size=shape)).astype(x.dtype)
        return None


def _free_sizes(shape: Shape) -> list[tuple[int, Any]]:
    return [(axis, size) for axis, size in enumerate(shape) if isinstance(size, sizes.Size)]


def _in_turns(choices: Sequence[Any], systems: Sequence[Equations]) -> Iterator[tuple[Any, Equations]]:
    """The regular choices with each system, before any of the random ones."""
    for part in (choices[:-_RANDOM_CANDIDATES], choices[-_RANDOM_CANDIDATES:]):
        yield from ((choice, system) for system in systems for choice in part)


def _distinct(candidates: Iterator[list[Shape]]) -> Iterator[list[Shape]]:
    seen = set()
    for each in candidates:
        if tuple(each) not in seen:
            seen.add(tuple(each))
            yield each


def _equations(model: Model) -> list[tuple[Any, Any]]:
    """The pairs of sizes that the model's ops take to be equal."""
    # A body that was traced before would not state its equations again.
    adapting.forget_traces()
    with sizes.assumptions() as pairs, suppress(Declined):
        target = targets.resolve("onnx-core", own_opset=model.opset)
        Conversion(Model(model.file or model.proto, model.fixed), Options(target=target))
    return pairs


def _roles(model: Model) -> dict[str, str]:
    """For each input, its own name and the names of the arguments that it is given as, in lower case."""
    roles = {x.name: x.name for x in model.inputs.tensors}
    for node in model.reader.graph.nodes:
        op = node.primitive
        if not isinstance(op, OnnxOp) or op.proto is None:
            continue
        formals: Sequence[Any] = op.operator.schema.inputs if op.operator.schema else ()
        formals = formals or (op.adapter.signature.inputs if op.adapter else ())
        for name, formal in zip(op.proto.input, formals):
            if name in roles:
                roles[name] += f" {formal.name}"
    return {name: role.lower() for name, role in roles.items()}


def _stated_sizes(model: Model) -> list[int]:
    """The numbers that a free size may have to match: those of the first weights, and multiples of attrs."""
    found = [size for x in model.inputs.tensors for size in x.shape if type(size) is int]
    found += [size for weight in model.proto.graph.initializer[:8] for size in weight.dims]
    for node in itertools.islice(protos.all_nodes(model.proto), 8):
        found += [attr.i * times for attr in node.attribute for times in (8, 1) if attr.i > 1]
    return [size for size in dict.fromkeys(found) if 1 < size < 2**16][:16]
