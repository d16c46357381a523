"""What runs a model, onnxruntime or our interpreter, and a reference that is such a run."""

from __future__ import annotations

import copy
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from importlib.util import find_spec
from tempfile import TemporaryDirectory
from typing import Any, Callable, Union

import numpy as np
from onnx import ModelProto, numpy_helper

from expanders import primitives as p
from expanders.expansion import catalogue
from expanders.expansion.options import Options
from expanders.ir import dtypes, shapes
from expanders.ir.arrays import Array, Outcome, rounded, widest
from expanders.ir.graph import Graph
from expanders.ir.shapes import Shape
from expanders.onnx.inference import FixedSizes
from expanders.onnx.models import Conversion, Model
from expanders.onnx.storage import ModelFile, Written, serialized
from expanders.support.errors import Declined, ExpanderError, InvalidGraph, cut
from expanders.targets.target import Target
from expanders.verify import samples, tolerances
from expanders.verify.precision import in_full_precision
from expanders.verify.references import UNROUNDED, Reference
from expanders.verify.trials import Trial
from expanders.vm import memory
from expanders.vm.interpreter import execute, fit_inputs
from expanders.vm.planning import Plan, plan
from expanders.wire import weights
from expanders.wire.loading import load

# A model's inputs by name. A sequence is a list of arrays.
Feed = Mapping[str, Any]

ONNXRUNTIME, DEFINITIONS = "onnxruntime", "our definitions"
# A vector of int64 up to this long may be a shape or a list of axes.
MOST_SETTINGS = 64
# In an error of onnxruntime's, these say that it lacks something, and not that the model is wrong.
_LACKS = (
    "NOT_IMPLEMENTED",
    "not a registered",
    "IR version",
    "under development",
    "Numpy type",
    "Numpy_type",
)
# onnxruntime's activations are right to a few rounding errors of 1, however small their result is.
_KERNEL_ERROR = 4 * dtypes.epsilon("float32")
# For a whole model, as a share of an output's largest value: the errors of its nodes add up.
_WHOLE = {"float64": 1e-6, "float32": 2e-4, "float16": 2e-2, "bfloat16": 5e-2}
# A tie in any layer may be quantized either way.
_WHOLE_QUANTIZED = 5e-2


class CannotRun(Declined):
    """`lacks_kernel` says that the fault is the runtime's, and not the model's."""

    def __init__(self, reason: str, lacks_kernel: bool = False) -> None:
        super().__init__(reason)
        self.lacks_kernel = lacks_kernel


class GraphRunner:
    """A composite graph with its weights, in the interpreter."""

    by = "the interpreter"
    # Whether it may give int32 for a model's int64.
    may_narrow = True

    def __init__(
        self, graph: Graph, held: Mapping[str, Array], max_memory: int, unrounded: bool = False
    ) -> None:
        self.graph, self._held, self._max_memory, self._unrounded = graph, held, max_memory, unrounded
        self.inputs = [x for x in graph.inputs if x.name not in held]
        self.input_names, self.output_names = (
            [x.name for x in side] for side in (self.inputs, graph.outputs)
        )
        self.dtypes = [y.dtype for y in graph.outputs]
        self._plans: dict[tuple[Shape, ...], Plan] = {}

    def __call__(self, feed: Feed) -> Sequence[Any]:
        try:
            inputs = fit_inputs(
                self.graph, [self._held.get(x.name, feed.get(x.name)) for x in self.graph.inputs]
            )
            key = tuple(x.shape for x in inputs)
            planned = self._plans[key] = self._plans.get(key) or plan(self.graph, key)
            memory.require(planned.peak_bytes * (2 if self._unrounded else 1), self._max_memory)
            return execute(planned, inputs, UNROUNDED if self._unrounded else None).outputs
        except InvalidGraph as error:
            raise CannotRun(error.reason) from None


class ModelRunner:
    """A model in onnxruntime or, where that cannot take it, in float64 by the definitions of our ops.

    Unless it runs `as_written`, a session may fuse an expansion into the kernel that it is compared with.
    """

    may_narrow = False

    def __init__(self, source: ModelProto | ModelFile, max_memory: int, as_written: bool = False) -> None:
        self.source, self._max_memory = source, max_memory
        self.proto: ModelProto = source.model if isinstance(source, ModelFile) else source
        stored = {each.name for each in self.proto.graph.initializer}
        self.input_names = [each.name for each in self.proto.graph.input if each.name not in stored]
        self.output_names = [each.name for each in self.proto.graph.output]
        # Those of the last run's outputs.
        self.dtypes: Sequence[str] = ()
        # Why onnxruntime is not used.
        self.refusal: CannotRun | None = None
        self._defined: tuple[object, GraphRunner, Sequence[Shape]] | None = None
        try:
            self._session = _session(self._in_full_precision(), as_written)
        except CannotRun as error:
            self.refusal = error

    def _in_full_precision(self) -> bytes | str:
        file = self.source if isinstance(self.source, ModelFile) else None
        written = Written(in_full_precision(self.proto), {}, file)
        if written.model is self.proto:
            return file.path if file else serialized(self.proto)
        if not (file and written.needs_data_file):
            return serialized(written.proto())
        # It goes when this runner does.
        self._folder = TemporaryDirectory(prefix="gkernel-")
        written.save_with_data(path := os.path.join(self._folder.name, "model.onnx"))
        return path

    @property
    def by(self) -> str:
        return DEFINITIONS if self.refusal else ONNXRUNTIME

    def __call__(self, feed: Feed) -> Sequence[Any]:
        feed = {name: feed[name] for name in self.input_names}
        if not self.refusal:
            try:
                results = self._session(feed)
                self.dtypes = list(map(_dtype_of, results))
                return results
            except CannotRun as error:
                if not error.lacks_kernel:
                    raise
                self.refusal = error
        try:
            return self._by_definition(feed)
        except ExpanderError as error:
            raise CannotRun(f"{self.refusal}; {DEFINITIONS}: {error.reason}") from None

    def _by_definition(self, feed: Feed) -> Sequence[Any]:
        settings = {name: x for name, x in feed.items() if is_setting(x)}
        sized = {
            name: x.shape for name, x in feed.items() if isinstance(x, np.ndarray) and name not in settings
        }
        key = sized, [x.tolist() for x in settings.values()]
        if self._defined is None or self._defined[0] != key:
            everything = Target("the interpreter", [*p.__all__, *(cell.name for cell in catalogue.cells())])
            model = Model(self._with_constants(settings), FixedSizes({}, sized))
            graph = Conversion(model, Options(target=everything)).as_graph()
            runner = GraphRunner(load(graph.dump()), weights.held_by(graph), self._max_memory, unrounded=True)
            self._defined = key, runner, [y.shape for y in graph.outputs]
        _, runner, true_shapes = self._defined
        self.dtypes = runner.dtypes
        # A composite graph has no scalars.
        return [
            y.reshape(shape) if shapes.is_static(shape) else y for y, shape in zip(runner(feed), true_shapes)
        ]

    def _with_constants(self, values: Feed) -> ModelProto | ModelFile:
        proto = ModelProto()
        proto.CopyFrom(self.proto)
        del proto.graph.input[:]
        proto.graph.input.extend(each for each in self.proto.graph.input if each.name not in values)
        proto.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in values.items())
        if not isinstance(self.source, ModelFile):
            return proto
        file = copy.copy(self.source)
        file.model = proto
        return file

    @cached_property
    def partly_written(self) -> set[str]:
        """The outputs that are windowed caches. onnxruntime leaves their unused slots uninitialised."""
        nodes = (
            node
            for node in self.proto.graph.node
            if any(attr.name == "sliding_window_cache" and attr.i for attr in node.attribute)
        )
        return {name for node in nodes for name in node.output[1:3]}

    def first_run(self, feed: Feed) -> Sequence[Any]:
        """On inputs that are known to fit. If onnxruntime refuses them, it lacks a feature of some op."""
        try:
            return self(feed)
        except CannotRun as error:
            if self.refusal:
                raise
            self.refusal = error
        return self(feed)

    def without_onnxruntime(self) -> ModelRunner:
        twin = copy.copy(self)
        twin.refusal = CannotRun("onnxruntime is not asked")
        return twin

    def in_own_dtypes(self, results: Sequence[Any]) -> list[Any]:
        return list(map(rounded, results, self.dtypes) if self.refusal else results)


Runner = Union[GraphRunner, ModelRunner]


def is_setting(value: Any) -> bool:
    """Whether the value may set a shape, so that an expansion for fixed sizes needs it as a constant."""
    if not isinstance(value, np.ndarray) or value.ndim > 1:
        return False
    return value.size <= {"int64": MOST_SETTINGS, "int32": 1}.get(value.dtype.name, -1)


def is_float(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.name in dtypes.FLOATS


def _dtype_of(value: Any) -> str:
    first = next(iter(value), None) if isinstance(value, list) else value
    return first.dtype.name if isinstance(first, np.ndarray) else "object"


def _session(model: bytes | str, as_written: bool) -> Callable[[Feed], Sequence[Any]]:
    if find_spec("onnxruntime") is None:
        raise CannotRun("onnxruntime is not installed", lacks_kernel=True)
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    # As in `_in_full_precision`, for the products that the session fuses.
    options.add_session_config_entry("session.qdq_matmulnbits_accuracy_level", "1")
    if as_written:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
    session = _calling(
        lambda: onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"], enable_fallback=0)
    )
    types = [each.type for each in (*session.get_inputs(), *session.get_outputs())]
    if unusual := [each for each in types if re.search("bfloat|float[48]|int[24]", each)]:
        raise CannotRun(f"onnxruntime has no NumPy array for a {unusual[0]}", lacks_kernel=True)
    narrow = {each.name for each in session.get_inputs() if each.type == "tensor(int32)"}

    def fitted(name: str, x: Any) -> Any:
        """For a target with no int64, a model's inputs are narrowed."""
        return x.astype(np.int32) if name in narrow and x.dtype == np.int64 else x

    return lambda feed: _calling(
        lambda: session.run(None, {name: fitted(name, x) for name, x in feed.items()})
    )


def _calling(function: Callable[[], Any]) -> Any:
    try:
        return function()
    # onnxruntime's errors have no other base class.
    except Exception as error:
        text = " ".join(str(error).split())
        raise CannotRun(f"onnxruntime: {text[:400]}", any(each in text for each in _LACKS)) from None


class Runtime(Reference):
    """A node or a model, as something runs it. `varied` names the inputs that are drawn; the others stay."""

    gradient_kinds = ()

    def __init__(
        self, runner: Runner, feed: Feed, varied: Sequence[str], forced: str | None, is_quantized: bool
    ) -> None:
        self.runner, self._feed, self.input_names = runner, feed, varied
        self.output_names = list(map(cut, runner.output_names))
        self.forced, self.is_quantized = forced, is_quantized
        self._kernel_errors: dict[int, float] = {}
        self.kinds = samples.OF_AN_OP if varied else ()
        self.uncertainty = _KERNEL_ERROR if len(varied) == 1 else 0
        floats = {feed[name].dtype.name for name in varied} | {forced or "float32"}
        self._step = max(map(dtypes.epsilon, floats))

    @property
    def given(self) -> list[Array]:
        return [self._feed[name] for name in self.input_names]

    def feed(self, inputs: Sequence[Array]) -> Feed:
        pairs = zip(self.input_names, inputs, self.given)
        return {**self._feed, **{name: samples.within(x, like.dtype.name) for name, x, like in pairs}}

    def reconsidered(self, trial: Trial) -> Trial:
        """After a mismatch: the trial, allowing for the error of onnxruntime's own kernel on its inputs."""
        if not isinstance(self.runner, ModelRunner) or self.runner.refusal:
            return trial
        exact, lenient = copy.copy(self), copy.copy(self)
        exact.runner = self.runner.without_onnxruntime()
        try:
            by_definition = Trial(exact, trial.kind, trial.inputs)
        except CannotRun:
            return trial
        if trial.kind == "constant":
            # Some of its norms lose most of their digits here.
            return by_definition
        lenient._kernel_errors = {}
        for at, ((_, dtype, want), (_, _, true)) in enumerate(zip(trial.results, by_definition.results)):
            if dtype in dtypes.FLOATS and true is not None and want.shape == true.shape:
                # Our definition shares the adapter with the expansion, so it can excuse only a small error.
                most = tolerances.RELATIVE[dtype] * np.abs(want[np.isfinite(want)]).max(initial=0)
                most = max(most, _KERNEL_ERROR)
                lenient._kernel_errors[at] = min(4 * tolerances.spread(want, [true]).max(initial=0), most)
        return Trial(lenient, trial.kind, trial.inputs, trial.wanted)

    def draw(self, kind: str, seed: int) -> list[Array]:
        return samples.of_types([(x.shape, x.dtype.name) for x in self.given], kind, seed)

    def outcome(self, results: Sequence[Any]) -> Outcome:
        """A sequence is compared as its elements in a row."""
        arrays = [
            np.concatenate(each, None) if _dtype_of(each) != "object" and type(each) is list else each
            for each in results
        ]
        # Uninitialised memory may hold a signalling NaN.
        with np.errstate(invalid="ignore"):
            outputs = [None if _dtype_of(x) == "object" else widest(np.atleast_1d(x)) for x in arrays]
        return Outcome(outputs, {})

    def evaluate(self, inputs: Sequence[Array]) -> Outcome:
        return self.outcome(self.runner(self.feed(inputs)))

    def perturbed(self, inputs: Sequence[Array], has_ties: bool) -> Iterator[tuple[Outcome, float]]:
        return self._with_perturbed_inputs(inputs, has_ties, self._step)

    def output_dtype(self, position: int) -> str:
        return self.runner.dtypes[position]

    def tolerance(self, position: int, want: Array, dtype: str) -> Array:
        if self.is_quantized and dtype in dtypes.INTEGERS and want.itemsize <= 2:
            return np.ones(want.shape)
        return super().tolerance(position, want, dtype) + self._kernel_errors.get(position, 0)

    def undefined(self, inputs: Sequence[Array], want: Array) -> Array:
        """A kernel may overflow where an expansion does not."""
        return np.asarray(~np.isfinite(want))


class WholeModel(Runtime):
    """Its `forced` is the coarsest float type that any of its nodes computes in."""

    # A rounding error in one layer may change the index that a later one picks.
    amplifies_rounding = True

    def tolerance(self, position: int, want: Array, dtype: str) -> Array:
        largest = np.abs(want[np.isfinite(want)] * 1.0).max(initial=0)
        share = _WHOLE_QUANTIZED * self.is_quantized
        if dtype in dtypes.FLOATS:
            share = max(share, _WHOLE[dtype], _WHOLE[self.forced or dtype])
            return np.full(want.shape, share * largest + tolerances.NEGLIGIBLE[dtype])
        is_quantized = self.is_quantized and dtype in dtypes.INTEGERS and want.itemsize <= 2
        return np.full(want.shape, max(1, share * largest) if is_quantized else 0)

    def undefined(self, inputs: Sequence[Array], want: Array) -> Array:
        return np.asarray(np.isnan(want))
