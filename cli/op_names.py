"""An op named on the command line."""

import click

from expanders.expansion import catalogue
from expanders.expansion.dispatch import report
from expanders.expansion.op import Op
from expanders.support.errors import UnknownOp


def find_op(name: str) -> Op:
    try:
        return catalogue.require(name)
    except UnknownOp as error:
        report(error, None)
        raise click.exceptions.Exit(error.exit_status) from None
