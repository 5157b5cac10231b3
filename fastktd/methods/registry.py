"""The methods by name. Nothing heavy is imported, so that the command's `--help` can read this."""

from importlib import import_module
from typing import Any, Literal

Verb = Literal["complete", "denoise", "deconvolve", "enhance"]

#: Each method's settings class for each function that it serves. A name is also that of the
#: method's package, which is imported only when it is chosen.
METHODS: dict[str, dict[Verb, str]] = {
    "grouped": {"complete": "Grouped", "denoise": "Grouped", "deconvolve": "Grouped"},
    "lowrank": {"complete": "LowRank", "denoise": "LowRank"},
    "ktd": {"complete": "KTD"},
    "lrd": {"complete": "LRD", "denoise": "LRD", "deconvolve": "LRD", "enhance": "Enhancement"},
}


def classes_for(verb: Verb) -> dict[str, str]:
    """The settings classes that serve `verb`, by their methods' names."""
    return {name: classes[verb] for name, classes in METHODS.items() if verb in classes}


def is_a_model(method: Any) -> bool:
    """Whether the result of `method` is just what its `fit` describes, with nothing added."""
    return method in ("ktd", "lrd") if isinstance(method, str) else hasattr(method, "fit")


def settings_for(verb: Verb, method: Any, auto: str, protocol: type) -> Any:
    """The user's `method=` as a settings object; `auto` is the name that "auto" stands for."""
    from fastktd.runtime.threads import hold_blas

    classes = classes_for(verb)
    if isinstance(method, str):
        name = auto if method == "auto" else method
        if name in classes:
            package = import_module(f"fastktd.methods.{name}")
            hold_blas()
            return getattr(package, classes[name])()
    elif isinstance(method, protocol) and not isinstance(method, type):
        return method
    raise ValueError(
        f"to {'fill gaps' if verb == 'complete' else verb}, method must be one of "
        f"{['auto', *classes]} or an instance of {' or '.join(classes.values())}; got {method!r}"
    )
