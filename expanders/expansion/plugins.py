"""Loads users' modules, which declare ops, primitives and vm implementations as they are imported."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Iterable
from traceback import extract_tb

from expanders.support.errors import InvalidSetting, explain

_loaded_files: "set[str]" = set()


def load(plugins: Iterable[str]) -> None:
    """Each is a path to a .py file or a module's name. Loading one twice does nothing."""
    for plugin in plugins:
        try:
            if plugin.lower().endswith(".py") or os.sep in plugin:
                _load_file(os.path.realpath(plugin))
            else:
                _load_module(plugin)
        except Exception as error:
            frames = [frame for frame in extract_tb(error.__traceback__) if frame.name == "<module>"]
            place = f" (line {frames[0].lineno})" if frames else ""
            raise InvalidSetting(f"cannot load plugin {plugin}{place}: {explain(error)}") from error


def _load_file(path: str) -> None:
    if path in _loaded_files:
        return
    name = os.path.splitext(os.path.basename(path))[0].replace(".", "_")
    # A file called json.py must not take the place of the module of that name.
    name = f"gkernel_plugin_{len(_loaded_files)}_{name}"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise InvalidSetting("a plugin must be a .py file or the name of a module")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    _loaded_files.add(path)


def _load_module(name: str) -> None:
    # An installed command does not have the working directory on its path, as `python` does.
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    spec = importlib.util.find_spec(name)
    path = os.path.realpath(spec.origin) if spec and spec.origin else name
    if path not in _loaded_files:
        importlib.import_module(name)
        _loaded_files.add(path)
