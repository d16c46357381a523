from expanders.ops import Numeric, Tensor, expander


@expander("AssignAdd", returns="variable'")
def expand_assignadd(variable: Numeric, value: Numeric) -> Tensor:
    """Writes variable + value to variable."""
    return variable.assign(variable + value)
