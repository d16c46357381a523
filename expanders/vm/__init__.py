"""Running graphs in NumPy, and checking them against each op's definition. Expanding never imports this."""
