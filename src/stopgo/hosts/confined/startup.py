"""Makes the imports of `stopgo run` cheaper. They are most of what a short command costs."""

import gc
import sys
from importlib import import_module
from types import ModuleType


def before_imports() -> None:
    gc.disable()  # Imports make little garbage, and looking for it takes time.
    _import_on_first_use("cedarpy.pst")  # cedarpy always imports it. It is slow to build, and stopgo never uses it.


def after_imports() -> None:
    gc.freeze()
    gc.enable()


def _import_on_first_use(name: str) -> None:
    """importlib's LazyLoader will not do: `from package import module` is enough to set it off."""

    class StandIn(ModuleType):
        def __getattr__(self, attribute: str) -> object:
            if attribute.startswith("__"):
                raise AttributeError(attribute)
            if sys.modules.get(name) is self:
                del sys.modules[name]
            return getattr(import_module(name), attribute)

    sys.modules.setdefault(name, StandIn(name))
