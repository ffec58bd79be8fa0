"""Types for the inputs of the PyMC graph. Each is a NumPy array or a PyTensor variable."""

from typing import Annotated, Any, get_type_hints

Vector = Annotated[Any, "float64", 1]
Matrix = Annotated[Any, "float64", 2]
Indices = Annotated[Any, "int64", 2]
Function = Annotated[Any, None]


def layout(record: type) -> dict[str, tuple[str, int] | None]:
    """The dtype and the number of dimensions of each array in a named tuple."""
    hints = get_type_hints(record, include_extras=True)
    return {name: hint.__metadata__[0] and hint.__metadata__ for name, hint in hints.items()}
