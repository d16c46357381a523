"""The group of commands, and the one place where anything left over becomes an exit status."""

import os
from importlib import import_module
from typing import Optional

import click

import expanders
from expanders.support import log
from expanders.support.errors import explain, status_of

_COMMANDS = ("expand", "request", "check", "verify", "run", "grad", "show", "diff", "ops", "schema")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> "list[str]":
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> Optional[click.Command]:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"{__package__}.commands.{cmd_name}"), cmd_name)
        return command


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(expanders.__version__, "--version", prog_name="gkernel", message="%(prog)s %(version)s")
@click.option(
    "--plugin",
    "plugins",
    multiple=True,
    metavar="FILE.py|MODULE",
    help="Load your own ops, primitives and vm implementations. Repeatable; also GKERNEL_PLUGINS.",
)
@click.pass_context
def gkernel(context: click.Context, plugins: "tuple[str, ...]") -> None:
    """Expand a fused tensor op into the graph of primitives that a kernel compiler takes.

    \b
    Example:
      gkernel request LayerNorm 'f16[32,768]' 'f16[768]' 'f16[768]' epsilon=1e-5 > norm.json
      gkernel expand norm.json -o graph.json

    Exit status: 0 done, 1 bad input or a failed check, 2 bad usage, 3 valid but not supported.
    """
    log.settings()
    context.obj = (*filter(None, os.environ.get("GKERNEL_PLUGINS", "").split(os.pathsep)), *plugins)
    if context.obj:
        import_module("expanders.expansion.plugins").load(context.obj)


def run() -> int:
    try:
        status = gkernel.main(prog_name="gkernel", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort:
        raise KeyboardInterrupt from None
    except Exception as error:
        log.write(log.ERROR, explain(error))
        return status_of(error)
    return status if isinstance(status, int) else 0
