from typing import Optional

import click

from expanders.expansion.targets import BUILT_IN, as_file

from .. import options, streams

_FOR_MODELS = {
    "onnx": "for ONNX models: the ops that are standard at the model's opset (their default)",
    "onnx-core": "for ONNX models: those, less the fused ones",
}


@click.command()
@click.argument("name", required=False, metavar="[NAME|FILE]")
@options.without
def targets(name: Optional[str], without: "tuple[str, ...]") -> None:
    """List the built-in targets, or print one as a file to start from.

    \b
    Example:
      gkernel targets akg --without Tanh,Erf > my-chip.json
    """
    if name is None and not without:
        described = {key: f"{len(target.primitives)} primitives" for key, target in BUILT_IN.items()}
        described["akg"] += " of MindSpore's kernel compiler (the default)"
        streams.echo(f"{key:<9}  {words}" for key, words in {**described, **_FOR_MODELS}.items())
    elif name is not None and name.lower() in _FOR_MODELS:
        raise click.UsageError(f"{name} depends on a model's opset, so it has no target file.")
    else:
        streams.write_stdout(streams.json_bytes(as_file(options.expanding(None, name, without).target)))
