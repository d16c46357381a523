"""The intermediate representation: typed SSA nodes, the primitives that make them, and tracing."""
