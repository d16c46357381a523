"""The interpreter, which runs a graph in NumPy. Expanding never imports this."""
