"""A file that may hold a graph, or a request that stands for its expansion."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Optional

import click

from expanders.expansion import names
from expanders.expansion.backward import chosen
from expanders.expansion.call import Call
from expanders.expansion.options import DEFAULTS, Options
from expanders.expansion.tracing import expand_call
from expanders.wire.document import is_graph, parse_request_or_graph, require_object
from expanders.wire.graph import CompositeGraph
from expanders.wire.loading import load

from . import options
from .loading import about, expand_file, read_input


class GraphFile(NamedTuple):
    document: Any
    graph: CompositeGraph
    # Only a request says which op a graph is.
    call: Optional[Call]
    how: Options
    # For each node of a graph that was expanded here: the node that it came from.
    origins: "Sequence[Optional[tuple[int, str]]]" = ()

    def own_names(self) -> names.Names:
        call = self.call
        if call is None or not self.how.backward:
            return names.of_call(call, self.graph)
        forward = expand_call(call)
        inputs, outputs = names.input_names(call), names.output_names(call, len(forward.outputs))
        of = chosen(call.cell.name, "output", outputs, forward.outputs, self.how.of)
        wrt = chosen(call.cell.name, "input", inputs, forward.inputs, self.how.wrt)
        seeds = [f"d{outputs[at]}" for at in of]
        return names.Names([*inputs, *[""] * len(call.attr_inputs), *seeds], [f"d{inputs[at]}" for at in wrt])


def read_graph(path: str, how: Options = DEFAULTS, expands_graph: bool = False) -> GraphFile:
    """A request is expanded. A graph stays as it is, unless `expands_graph`."""
    with about(path):
        data = read_input(path)
        document, call = require_object(parse_request_or_graph(data), "a graph or a request"), None
        is_request = not is_graph(document) and ("expand_info" in document or "name" in document)
        if is_request or expands_graph:
            call, graph, _ = expand_file(path, how, data=data)
            document = graph.dump()
            return GraphFile(document, load(document), call, how, [node.origin for node in graph.nodes])
        return GraphFile(document, load(document), call, how)


def view_options(command: options.Command) -> options.Command:
    """What `asked_to_view` takes."""
    grad = click.option("--grad", "backward", is_flag=True, help="Take the backward graph.")
    return options.target(options.precision(grad(options.gradient(options.fixed_sizes(command)))))


def asked_to_view(parameters: "dict[str, Any]") -> options.Asked:
    asked = options.Asked.taken_from(parameters)
    if (asked.of or asked.wrt) and not asked.backward:
        raise click.UsageError("--of and --wrt go with --grad.")
    return asked


def read_to_view(path: str, asked: options.Asked) -> GraphFile:
    return read_graph(path, asked.for_json(), expands_graph=asked != options.Asked())
