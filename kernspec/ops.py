"""The built-in operations, their records and the inference dims."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kernspec.generated.ops import *  # noqa: F403
else:
    from kernspec.generated import ops as _generated

    __all__ = _generated.__all__

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}", name=name)
        globals()[name] = getattr(_generated, name)  # so that this runs once for each name
        return globals()[name]

    def __dir__():
        return __all__
