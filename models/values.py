"""Type checks for the fields of problems and chips."""

from collections.abc import Mapping
from dataclasses import fields
from functools import cache
from typing import Annotated, Any, get_type_hints

import msgspec

from tilesat.models.errors import InputError

Integer = Annotated[int, msgspec.Meta(ge=1 - 2**63, le=2**63 - 1)]


@cache
def field_types(kind: type) -> Mapping[str, Any]:
    """The declared type of each field of a dataclass."""
    hints = get_type_hints(kind, include_extras=True)
    return {field.name: hints[field.name] for field in fields(kind)}


def checked(name: str, value: object, kind: Any) -> Any:
    """`value` as a `kind`, or an error that names the field."""
    try:
        return msgspec.convert(msgspec.to_builtins(value, enc_hook=_from_array_library), kind)
    except (msgspec.ValidationError, TypeError, UnicodeError, RecursionError) as error:
        raise InputError("bad-value", f"{name}: {error}") from None


def _from_array_library(value: Any) -> object:
    # Sizes often arrive as NumPy integers or torch.Size.
    if not hasattr(value, "tolist"):
        raise TypeError(f"a {type(value).__name__} is not a plain value")
    return value.tolist()
