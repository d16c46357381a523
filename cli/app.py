"""The group of commands, and the one place where anything left over becomes an exit status."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any, Optional

import click

import expanders
from expanders.support import files, log
from expanders.support.errors import explain, status_of

from . import sources

_COMMANDS = (
    "expand",
    "request",
    "check",
    "verify",
    "conformance",
    "run",
    "grad",
    "export",
    "show",
    "diff",
    "ops",
    "targets",
    "schema",
)


def _load_plugins(context: click.Context, parameter: click.Parameter, plugins: tuple[str, ...]) -> None:
    if not context.resilient_parsing:
        sources.load_plugins(plugins)


def _plugin_option(**behaviour: Any) -> click.Option:
    return click.Option(
        ["--plugin", "plugins"],
        multiple=True,
        metavar="FILE.py|MODULE",
        help="Load your own ops, primitives and vm implementations. Repeatable; also GKERNEL_PLUGINS.",
        **behaviour,
    )


# It may also follow the command, which is where pre-commit puts a hook's arguments.
_LATE_PLUGIN = _plugin_option(callback=_load_plugins, expose_value=False)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> Optional[click.Command]:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"{__package__}.commands.{cmd_name}"), cmd_name)
        if _LATE_PLUGIN not in command.params:
            command.params.append(_LATE_PLUGIN)
        return command


@click.group(
    cls=_Commands,
    params=[_plugin_option()],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(expanders.__version__, "--version", prog_name="gkernel", message="%(prog)s %(version)s")
def gkernel(plugins: tuple[str, ...]) -> None:
    """Expand fused tensor ops into the primitives that a kernel compiler takes.

    \b
    Example:
      gkernel request LayerNorm 'f16[32,768]' 'f16[768]' 'f16[768]' epsilon=1e-5 > norm.json
      gkernel expand norm.json -o graph.json

    Exit status: 0 done, 1 bad input or a failed check, 2 bad usage, 3 valid but not supported.
    """
    log.settings()
    sources.load_plugins([*filter(None, os.environ.get("GKERNEL_PLUGINS", "").split(os.pathsep)), *plugins])


def run(arguments: Optional[Sequence[str]] = None) -> int:
    # Click would print to standard output what was meant for a standard error that is closed.
    sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: SIM115
    log.plain_on_terminal = True
    try:
        with files.guarding():
            status = gkernel.main(arguments, prog_name="gkernel", standalone_mode=False)
    except click.ClickException as error:
        # The one that shows itself in its own way is the help page, for no arguments at all.
        if isinstance(error, click.UsageError) and type(error).show is click.UsageError.show:
            error = click.UsageError(log.one_line(error.format_message()), error.ctx)
        error.show()
        return error.exit_code
    except click.Abort:
        raise KeyboardInterrupt from None
    except Exception as error:
        log.write(log.ERROR, explain(error))
        return status_of(error)
    return status if isinstance(status, int) else 0
