"""Loads a user's file or an adapter, and finds out what its function takes (docs/impl.md)."""

from __future__ import annotations

import difflib
import importlib
import importlib.metadata
import inspect
import os
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, Callable

from .channel import Message
from .tracebacks import frames_of, headline_of, place_of

# `**kwargs` holds these only in the cases that have them, since wrappers pass it on whole, often to
# a function that is only for training.
INFERENCE_KEYWORDS = ("cu_seqlens_q", "k_scale", "v_scale")
KEYWORDS = (
    "group",
    "causal",
    "scale",
    "window_size",
    "cu_seqlens",
    "lengths",
    "softcap",
    "alibi_slopes",
    "sinks",
    "token_index",
    "case",
    *INFERENCE_KEYWORDS,
)
LAYOUTS = ("bshd", "bhsd", "sbhd", "thd")
SHARDS = ("ring", "striped", "zigzag", "head-tail", "dcp")

# The functions that may stand beside it, and their parameters.
HOOKS = {"supports": ("case",), "token_index": ("case", "rank"), "setup": ("case", "group")}


class Refusal(Exception):
    """No case can run. The message is printed after the name that --impl was given."""


class Implementation:
    def __init__(self, source: str, is_built_in: bool, function: str) -> None:
        self._is_built_in = is_built_in
        self._module = import_adapter(source) if is_built_in else run_file(source)
        self.function = self._function_named(function)
        self._signature = signature_of(self.function, function)
        self.keywords = keywords_of(self._signature, function)
        self.layout = self._choice("layout", LAYOUTS)
        self.shards = self._choice("shards", SHARDS)
        self.hooks = {name: hook for name in HOOKS if (hook := self._hook(name))}

    def description(self) -> Message:
        versions = {}
        if self._is_built_in and hasattr(self._module, "distribution"):
            name = self._module.distribution
            versions[name] = importlib.metadata.version(name)
        # Under dcp the heads stay split, however the keys are placed.
        has_own_sharding = "token_index" in self.hooks and self.shards != "dcp"
        return {
            "layout": self.layout,
            "shards": "token_index" if has_own_sharding else self.shards,
            "keywords": self.keywords,
            "versions": versions,
        }

    def taken_from(self, values: dict[str, Any]) -> dict[str, Any]:
        """The function's keyword arguments, from the value of every keyword."""
        taken = {name: values[name] for name in self.keywords}
        for name in INFERENCE_KEYWORDS:
            if values[name] is None and name not in self._signature.parameters:
                taken.pop(name, None)
        return taken

    def why_unsupported(self, case: SimpleNamespace) -> str | None:
        answer = self.hooks["supports"](case) if "supports" in self.hooks else True
        if isinstance(answer, str) and answer:
            return answer
        if answer is None:
            raise TypeError("supports(case) returned None, but must return True, False or a reason")
        return None if answer else "supports(case) returned False"

    def notes(self, case: SimpleNamespace) -> list[str]:
        if self._is_built_in and hasattr(self._module, "notes"):
            return list(self._module.notes(case))
        return []

    def _function_named(self, name: str) -> Callable[..., Any]:
        function: Callable[..., Any] | None = getattr(self._module, name, None)
        if callable(function):
            return function
        if function is not None:
            raise Refusal(f"has {name} of type {type(function).__name__}, which is not a function")
        others = [
            key
            for key, value in vars(self._module).items()
            if inspect.isfunction(value)
            and value.__module__ == self._module.__name__
            and key not in HOOKS
        ]
        advice = f"define {name}(q, k, v, *, group, causal)"
        if others:
            advice += f", or name one of {', '.join(others)} after a colon"
        raise Refusal(f"has no function {name}; {advice}")

    def _choice(self, name: str, choices: tuple[str, ...]) -> str:
        value = getattr(self._module, name, choices[0])
        spelt = str(value).strip().lower().replace("_", "-")
        if spelt not in choices:
            raise Refusal(f"sets {name} = {value!r}, but it must be one of {', '.join(choices)}")
        return spelt

    def _hook(self, name: str) -> Callable[..., Any] | None:
        hook: Callable[..., Any] | None = getattr(self._module, name, None)
        if hook is not None:
            try:
                inspect.signature(hook).bind(*HOOKS[name])
            except TypeError:
                wanted = f"{name}({', '.join(HOOKS[name])})"
                raise Refusal(f"defines {name}, which must be a function {wanted}") from None
        return hook


def import_adapter(name: str) -> ModuleType:
    try:
        return importlib.import_module(f"{__package__}.adapters.{name.replace('-', '_')}")
    except ModuleNotFoundError as error:
        raise Refusal(
            f"needs the module {error.name}, which {sys.executable} lacks; install it there, or "
            "choose an interpreter with --python"
        ) from None
    except Exception as error:
        raise Refusal(f"cannot be imported: {headline_of(error)}") from None


def run_file(path: str) -> ModuleType:
    """Runs a file as `python FILE` would, but not under the name __main__.

    It is compiled anew, since a cached copy can be stale after a quick edit.
    """
    module = sys.modules["__impl__"] = ModuleType("__impl__")
    module.__file__ = os.path.abspath(path)
    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    sys.argv = [path]
    try:
        code = compile(Path(path).read_bytes(), module.__file__, "exec", dont_inherit=True)
    except SyntaxError as error:
        line = f" on line {error.lineno}" if error.lineno else ""
        raise Refusal(f"has a syntax error{line}: {error.msg}") from None
    except (OSError, ValueError) as error:
        raise Refusal(f"cannot be read as Python in UTF-8: {error}") from None
    try:
        exec(code, vars(module))
    except BaseException as error:
        place = place_of(frames_of(error))
        raise Refusal(f"cannot be imported: it raised {headline_of(error)}{place}") from None
    return module


def signature_of(function: Callable[..., Any], name: str) -> inspect.Signature:
    try:
        # A torch.nn.Module takes any arguments, and passes them on to its forward().
        return inspect.signature(getattr(function, "forward", function))
    except ValueError:
        raise Refusal(f"has no signature for {name}; call it from a Python function") from None


def keywords_of(signature: inspect.Signature, name: str) -> list[str]:
    """The keywords that the function takes."""
    parameters = signature.parameters
    takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    keywords = [keyword for keyword in KEYWORDS if takes_all or keyword in parameters]
    try:
        signature.bind("q", "k", "v", **dict.fromkeys(keywords))
    except TypeError as error:
        advice = f"it must take q, k and v, and then any of {', '.join(KEYWORDS)}"
        for parameter in list(parameters.values())[3:]:
            if parameter.name not in KEYWORDS and parameter.default is parameter.empty:
                for near in difflib.get_close_matches(parameter.name, KEYWORDS, 1, cutoff=0.5):
                    advice += f"; did you mean {near} for {parameter.name}?"
        raise Refusal(f"has a wrong signature for {name} ({error}); {advice}") from None
    return keywords
