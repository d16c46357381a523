"""Types, sizes, primitives and graphs; the Tensor that builds a graph, and `rewrite`."""
