"""Judges attention that your own code computed.

`check` judges tensors in a test or a notebook, and `capture` saves those of a live job.
"""

# The command starts through this file, so it loads nothing that the command does not need. Type
# checkers take this name as true, as they do the one in `typing`.
TYPE_CHECKING = False

__all__ = ["InputError", "Verdict", "capture", "check"]

if TYPE_CHECKING:
    from ._capture import capture
    from ._check import InputError, check
    from ._verdict import Verdict

    __version__: str
else:
    _MODULES = {
        "InputError": "._check",
        "Verdict": "._verdict",
        "capture": "._capture",
        "check": "._check",
    }

    def __getattr__(name: str) -> object:
        if name == "__version__":
            from importlib.metadata import version

            return version(__name__)
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib import import_module

        return getattr(import_module(_MODULES[name], __name__), name)

    def __dir__() -> list[str]:
        return [*__all__, *globals()]
