"""Passing `isinstance` for an OpenCV class without inheriting from it."""

from typing import Any, ClassVar, SupportsIndex


def _blank(cls: type) -> object:
    return object.__new__(cls)


class StandIn:
    """Subclasses of cv2 classes corrupt the heap when freed, and crash when passed to C++.

    `isinstance` believes `__class__` while the bindings check the real type, so with this base
    type checks in scripts pass and C++ refuses the object cleanly. Use `type(self)` for the truth.
    """

    _stands_in_for: ClassVar[type]

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._stands_in_for

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return _blank, (type(self),), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    def __dir__(self) -> list[str]:
        return [*dir(type(self)), *vars(self)]
