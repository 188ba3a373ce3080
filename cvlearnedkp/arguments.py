"""Checks on scalar arguments."""

import math
import numbers
from collections.abc import Collection

from .errors import InputError


def whole_number(
    value: object, name: str, least: float = -math.inf, most: float = 2**31 - 1
) -> int:
    if type(value) is int and least <= value <= most:
        return value
    if not isinstance(value, numbers.Integral):
        raise InputError(f"{name} must be a whole number, not {value!r}")
    return int(real_number(value, name, least, most))


def real_number(
    value: object, name: str, least: float = -math.inf, most: float = math.inf
) -> float:
    if not isinstance(value, numbers.Real) or math.isnan(value):
        raise InputError(f"{name} must be a number, not {value!r}")
    if value < least or most < float(value):
        bound = f"at least {least}" if value < least else f"at most {most}"
        raise InputError(f"{name} must be {bound}, not {value}")
    return float(value)


def choice(value: object, name: str, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise InputError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}")
    return value
