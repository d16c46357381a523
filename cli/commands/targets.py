from typing import Optional

import click

from expanders.expansion import targets as known

from .. import options, streams


@click.command()
@click.argument("name", required=False, metavar="[NAME|FILE]")
@options.without
@options.opset
def targets(name: Optional[str], without: "tuple[str, ...]", opset: Optional[int]) -> None:
    """List the built-in targets, or print one as a file to start from.

    \b
    Examples:
      gkernel targets akg --without Tanh,Erf > my-chip.json
      gkernel targets onnx --opset 13 > my-runtime.json
    """
    if name is None and not without and opset is None:
        count = len(known.BUILT_IN["akg"].primitives)
        described = {
            "akg": f"{count} primitives of MindSpore's kernel compiler (the default)",
            **known.FOR_ONNX,
        }
        described.update((key, f"the ONNX ops that {key} computes right") for key in known.runtimes())
        streams.echo(f"{key:<9}  {words}" for key, words in described.items())
        return
    target = options.any_target(name, without, opset)
    streams.write_stdout(streams.json_bytes(known.as_file(target)))
