"""An op named on the command line."""

import click

from expanders import catalogue
from expanders.cell import Cell
from expanders.dispatch import report
from expanders.errors import UnknownOp


def find_op(name: str) -> Cell:
    try:
        return catalogue.require(name)
    except UnknownOp as error:
        report(error, None)
        raise click.exceptions.Exit(error.exit_status) from None
