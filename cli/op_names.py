"""An op named on the command line."""

import click

from expanders import catalogue
from expanders.cell import Cell
from expanders.dispatch import report
from expanders.errors import UnknownOp


def find_op(name: str) -> Cell:
    cell = catalogue.find(name.lower())
    if cell is None:
        error = UnknownOp(name, catalogue.nearest(name))
        report(error, None)
        raise click.exceptions.Exit(error.exit_status)
    return cell
