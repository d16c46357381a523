"""Commands on an ONNX model, and those that write one. Only they import the `onnx` extra."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import click

from expanders.expansion.options import Options
from expanders.onnx import targets
from expanders.onnx.inference import FixedSizes
from expanders.onnx.models import Conversion, Model, model_of
from expanders.onnx.storage import ModelFile, Written
from expanders.support import files, log
from expanders.wire import weights

from . import streams
from .expanding import Job, check_output_name, note_dependencies, write_graph
from .loading import about, expand_file
from .options import Asked


def read_model(path: str, asked: Asked) -> tuple[Model, Options]:
    with about(path):
        model = Model(ModelFile(path), FixedSizes(asked.dims, asked.input_shapes))
    return model, options_for(asked, model.opset)


def options_for(asked: Asked, own_opset: int = targets.DEFAULT_OPSET) -> Options:
    target = targets.resolve(asked.target, asked.without, asked.opset, own_opset)
    return Options(asked.precision, asked.backward, target, asked.of or None, asked.wrt or None)


def convert(path: str, model: Model, how: Options, partial: bool = False) -> Conversion:
    """Logs each kind of node that cannot be expanded, and ends the command unless they may be left in."""
    with about(path), _progress(model):
        conversion = Conversion(model, how, partial)
    level = log.WARNING if conversion.graph else log.ERROR
    for (op, reason), count in conversion.refused.items():
        log.write(level, f"{path}: cannot expand {count} x {op}: {reason}")
    if conversion.advice:
        log.write(level, f"{path}: {conversion.advice}")
    if conversion.graph is None:
        can_be_partial = how.target.opset is not None and conversion.could_be_partial
        hint = "; --partial writes the model with those nodes left in" if can_be_partial else ""
        log.write(log.ERROR, f"{path}: nothing was written{hint}")
        raise click.exceptions.Exit(3)
    if model.narrowed is not None:
        inputs = f", and so are these inputs: {', '.join(model.narrowed)}" if model.narrowed else ""
        log.write(log.WARNING, f"{path}: the target has no int64, so indices are narrowed to int32{inputs}")
    return conversion


@contextmanager
def _progress(model: Model) -> Iterator[None]:
    if sys.stderr is None or not sys.stderr.isatty():
        yield
        return
    with click.progressbar(range(len(model.proto.graph.node)), label="Expanding", file=sys.stderr) as bar:
        model.on_node = lambda: bar.update(1)
        yield


def expand_model_file(path: str, job: Job, asked: Asked, partial: bool) -> int:
    streams.refuse_overwriting(job.output, path, depfile=job.depfile)
    model, how = read_model(path, asked)
    assert model.file is not None
    is_onnx = how.target.opset is not None
    check_output_name(job, how.target.name, is_onnx)
    # Now the data files are known.
    streams.refuse_overwriting(job.output, depfile=job.depfile)
    conversion = convert(path, model, how, partial)
    inputs = [path, *model.file.data_paths]
    lines = _table(conversion)
    with about(path):
        if is_onnx:
            written = conversion.as_model()
            lines += _growth(inputs, written.size)
            _write_model(written, job, inputs)
        else:
            graph = conversion.as_graph()
            held = weights.held_by(graph)
            lines += _growth(inputs, sum(each.nbytes for each in held.values()))
            write_graph(graph, held, job, inputs)
    click.echo("\n".join(map(log.printable, lines)), err=True)
    return 0


def export_file(path: str, job: Job, asked: Asked) -> int:
    """A request or a composite graph, for a target that reads ONNX."""
    how = options_for(asked)
    if how.target.opset is None:
        raise click.UsageError(
            f"Target {how.target.name} reads composite graphs, which `gkernel expand` writes."
        )
    check_output_name(job, how.target.name, is_onnx=True)
    streams.refuse_overwriting(job.output, path, depfile=job.depfile)
    expansion = expand_file(path, how)
    with about(path):
        inputs = [path, *filter(None, [weights.path_of(expansion.graph, path)])]
        _write_model(model_of(expansion, how.target, weights.read(expansion.graph, path)), job, inputs)
    return 0


def _write_model(written: Written, job: Job, inputs: Sequence[str]) -> None:
    if not written.needs_data_file:
        with streams.writing(job.output) as file:
            written.write(file)
            note_dependencies(job, inputs)
    elif job.output == streams.STDIO or files.is_stream(job.output):
        raise click.UsageError("The model has external data, so -o must name a file to put it beside.")
    else:
        written.save_with_data(job.output, lambda data_path: note_dependencies(job, inputs, data_path))


def _table(conversion: Conversion) -> list[str]:
    expanded, folded = conversion.expanded(), conversion.model.inference.folded
    rows = [("expanded", "nodes", "into")] * bool(expanded)
    rows += [(op, str(before), str(after)) for op, (before, after) in expanded.items()]
    width = max((len(op) for op, _, _ in rows), default=0)
    lines = [f"{op:{width}} {before:>6} {after:>6}" for op, before, after in rows] or [
        "Nothing was expanded."
    ]
    if folded:
        lines.append(f"{folded} node{'s' * (folded > 1)} depended only on sizes and constants, and went.")
    opset, own = conversion.options.target.opset, conversion.model.opset
    return lines + [f"The opset is now {opset}, and was {own}."] * (opset not in (None, own))


def _growth(inputs: Sequence[str], size: int) -> list[str]:
    before = sum(map(os.path.getsize, inputs))
    if size < 1.5 * before or size - before < 2**16:
        return []
    return [f"The file has grown from {before / 1e6:.1f} MB to {size / 1e6:.1f} MB."]
