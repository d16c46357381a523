"""Graph to graph: precision, layout, gradients, and the rules that make a graph a reply."""
