"""Loads a provider's SDK. That takes a large part of a second, so call it in a thread."""

import importlib
import importlib.machinery
import importlib.util
import sys
from typing import Any

from zagent_lsp.base.errors import UserError

TYPED_MODELS = {"openai": ("types", "responses"), "anthropic": ("types",)}
"""The packages that gather them, each inside the one before."""


def load_sdk(api: str) -> Any:
    name = "anthropic" if api == "anthropic" else "openai"
    if name not in sys.modules:
        package = importlib.util.find_spec(name)
        if package is None:
            raise UserError("Anthropic's API needs an extra: install zagent-lsp as `zagent-lsp[anthropic]`.")
        for path in TYPED_MODELS[name]:
            package = package and _defer(f"{package.name}.{path}", package)
    importlib.import_module("httpcore2")
    return importlib.import_module(name)


def _defer(name: str, package: importlib.machinery.ModuleSpec) -> importlib.machinery.ModuleSpec | None:
    """Most of the time goes into subpackages that gather a thousand typed models, of which we use none.

    This one's `__init__` now runs only if something asks it for a name; its modules import as usual.
    """
    spec = importlib.machinery.PathFinder.find_spec(name, package.submodule_search_locations)
    if spec is None or (loader := spec.loader) is None:
        return None
    module = importlib.util.module_from_spec(spec)

    def load_and_get(attribute: str) -> Any:
        if attribute.startswith("__") and attribute != "__all__":
            raise AttributeError(attribute)
        del module.__dict__["__getattr__"]
        loader.exec_module(module)
        return getattr(module, attribute)

    module.__dict__["__getattr__"] = load_and_get
    sys.modules.setdefault(name, module)
    if parent := sys.modules.get(package.name):
        setattr(parent, name.rpartition(".")[2], module)
    return spec
