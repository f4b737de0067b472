"""Pickles a `Script` as its source, its settings and a snapshot of its state.

Pickles refer to `restore` by name, so it stays in this module and reads every released format.
"""

from typing import Any

from rsfront.driver.module_cache import get_bundle_module
from rsfront.runtime.dispatch.dispatcher import Dispatcher
from rsfront.runtime.script import snapshot
from rsfront.runtime.script.source import Source, execute_module, script_classes
from rsfront.version import PICKLE_FORMAT, VERSION


def get_settings(dispatcher: Dispatcher) -> dict[str, Any]:
    """Returns the requested device, not the selected one, so that "auto" is resolved again on unpickling."""
    return {"device": dispatcher.requested_device, "bounds": "clamp" if dispatcher.clamp else "check"}


def reduce_script(cls: Any, dispatcher: Dispatcher) -> tuple[Any, ...]:
    """Implements `__reduce__`. The state is not an argument, so that scripts can refer to each other."""
    subclass = None if "_source_" in vars(cls) else cls
    state = snapshot.capture_snapshot(dispatcher)[0] | {"on_message": dispatcher.on_message}
    return restore, (PICKLE_FORMAT, cls._source_.to_keywords(), get_settings(dispatcher), subclass), state


def restore(format: int, *arguments: Any) -> Any:
    """Returns a script whose `init` has not run. `apply_state` completes it."""
    if format > PICKLE_FORMAT:
        raise ValueError(
            f"this Script was pickled in format {format}, and rsfront {VERSION} reads up to {PICKLE_FORMAT}; "
            "upgrade with: pip install --upgrade rsfront"
        )
    source_keywords, settings, subclass = arguments
    source = Source(**source_keywords)
    key = source.program.cache_key
    cls = script_classes.get(key) or execute_module(get_bundle_module(source.bundle, source.options))
    if subclass and subclass._source_.program.cache_key != cls._source_.program.cache_key:
        raise ValueError(f"{subclass.__qualname__} was pickled with another version of {source.bundle.main}")
    script = object.__new__(subclass or cls)
    vars(script)["_instance_"] = Dispatcher(cls._source_.program, **settings)
    return script


def apply_state(dispatcher: Dispatcher, state: snapshot.Snapshot) -> None:
    snapshot.restore_snapshot(dispatcher, state)
    dispatcher.on_message = state["on_message"]
