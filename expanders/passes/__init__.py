"""Graph to graph: precision, layout, gradients, lowering, and what makes a graph a reply."""
