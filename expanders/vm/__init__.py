"""Running graphs in NumPy, and judging them by each op's definition. Expanding never imports this."""
