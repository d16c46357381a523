"""From a request or a composite graph to its reply: ops, their catalogue, and the order of the passes."""
