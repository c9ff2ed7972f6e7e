"""What the entries of all tuning banks have in common."""

from collections.abc import Iterable, Mapping
from typing import Any

from tilesat.models.errors import InputError, not_covered
from tilesat.models.values import Integer, checked

DTYPE_CODES = {"float32": 0, "float16": 1, "bfloat16": 27}
_FIELD = Integer | bool


def dtype_named(field: str, code: int) -> str:
    for dtype, known in DTYPE_CODES.items():
        if code == known:
            return dtype
    raise not_covered(f"info_dict.{field}: no modelled kernel takes type {code} from a bank")


def integers(part: str, value: object, names: Iterable[str]) -> dict[str, int]:
    """The named fields of one part of an entry, in that order. Truth values count as integers."""
    given = checked(part, value, dict[str, Any])
    if missing := [name for name in names if name not in given]:
        raise InputError("missing-field", f"{part} lacks {', '.join(missing)}")
    return {name: checked(f"{part}.{name}", given[name], _FIELD) for name in names}


def require_same_key(given: Mapping[str, int], looked_up: Mapping[str, Any]) -> None:
    """An entry stands for a problem only if the host would find it under that problem's key."""
    for name, value in given.items():
        if value != looked_up[name]:
            raise not_covered(
                f"info_dict.{name} is {value}, but the modelled kernel's key for this shape "
                f"has {looked_up[name]}"
            )
