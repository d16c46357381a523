"""`expand` and `verify` of an ONNX model."""

import sys
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Optional

import click

from expanders.onnx import MissingExtra, storage
from expanders.onnx.expansion import ModelExpansion
from expanders.support import files, log
from expanders.verify.verdicts import Verdict

from . import depfile as depfiles
from . import streams
from .loading import about


def expand_model_file(
    path: str,
    output: str,
    target: Optional[str] = None,
    without: Sequence[str] = (),
    partial: bool = False,
    depfile: Optional[str] = None,
) -> int:
    check_output(output)
    streams.refuse_overwriting(output, path, depfile=depfile)
    with about(path):
        file = storage.ModelFile(path)
        if file.data_paths and (output == streams.STDIO or files.is_stream(output)):
            raise click.UsageError("The model has external data, so -o must name a file to put it beside.")
        # Now the data files are known.
        streams.refuse_overwriting(output, depfile=depfile)
        expansion = ModelExpansion(file.model, target or "onnx", without, file.loaded)
        _run(expansion)
    for (op, reason), count in expansion.left.items():
        log.write(log.WARNING if partial else log.ERROR, f"{path}: cannot expand {count} x {op}: {reason}")
    if expansion.left and not partial:
        log.write(
            log.ERROR, f"{path}: nothing was written; --partial writes the model with those nodes left in"
        )
        return 3
    inputs = [path, *file.data_paths]
    with about(path):
        if file.data_paths:
            file.save(output, lambda data_path: note_dependencies(depfile, output, inputs, data_path))
        else:
            data = storage.serialized(file.model)
            note_dependencies(depfile, output, inputs)
            streams.write(output, data)
    click.echo("\n".join(map(log.printable, _table(expansion))), err=True)
    return 0


def _run(expansion: ModelExpansion) -> None:
    if sys.stderr is None or not sys.stderr.isatty():
        expansion.run()
        return
    with click.progressbar(range(len(expansion.model.graph.node)), label="Expanding", file=sys.stderr) as bar:
        expansion.on_progress = lambda: bar.update(1)
        expansion.run()


def _table(expansion: ModelExpansion) -> "list[str]":
    if not expansion.expanded:
        return ["Nothing was expanded."]
    rows = [("expanded", "nodes", "into")]
    rows += [(op, str(count), str(expansion.written[op])) for op, count in expansion.expanded.most_common()]
    width = max(len(op) for op, _, _ in rows)
    return [f"{op:{width}} {before:>6} {after:>6}" for op, before, after in rows]


def verify_model_file(
    path: str, target: Optional[str] = None, without: Sequence[str] = (), seed: int = 0
) -> "list[Verdict]":
    from expanders.onnx.verification import verify_model

    if find_spec("onnxruntime") is None:
        raise MissingExtra("onnxruntime")
    with about(path):
        return verify_model(storage.ModelFile(path), path, target or "onnx", without, seed)


def check_output(output: str) -> None:
    if output == streams.STDIO and sys.stdout is not None and sys.stdout.isatty():
        raise click.UsageError("A model is not text; name a file for it with -o.")


def note_dependencies(depfile: Optional[str], output: str, inputs: Sequence[str], *side_files: str) -> None:
    if depfile is not None:
        depfiles.write(depfile, {output: inputs}, side_files)
