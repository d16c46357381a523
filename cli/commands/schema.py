import click

from expanders.render import op_schema
from expanders.wire import schema as shipped

from .. import streams
from ..op_names import find_op


@click.command()
@click.argument("name", metavar="envelope|flat|graph|target|OP")
def schema(name: str) -> None:
    """Print the JSON Schema of a request form, of graphs, of target files, or of one op's requests.

    \b
    Example:
      gkernel schema LayerNorm > layernorm.schema.json
    """
    document = (
        shipped.load(name.lower()) if name.lower() in shipped.NAMES else op_schema.for_op(find_op(name))
    )
    streams.write_stdout(streams.json_bytes(document))
