"""The files that this run's results depend on, besides its inputs."""

import os
import sys
from collections.abc import Iterator, Sequence

import expanders
from expanders.support import files

# As the user named them.
plugins: "list[str]" = []
target_files: "list[str]" = []


def load_plugins(names: Sequence[str]) -> None:
    if names:
        from expanders.expansion.plugins import load

        load(names)
        plugins.extend(names)
        for path in user_files():
            files.protect(path)


def note_target_file(path: str) -> None:
    target_files.append(path)
    files.protect(path)


def user_files() -> "list[str]":
    """The target file, the plugins, and what they have imported that is not somebody else's library."""
    if not plugins:
        return target_files
    import site
    import sysconfig

    installed = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    libraries = tuple(os.path.join(os.path.realpath(folder), "") for folder in installed)
    packages = {name.partition(".")[0] for name in plugins}
    imported = [
        file
        for package, file in _module_files()
        if package not in ("expanders", "__main__", "__mp_main__")
        and (package in packages or not os.path.realpath(file).startswith(libraries))
    ]
    return [*target_files, *map(os.path.abspath, filter(os.path.isfile, plugins)), *imported]


def own_files() -> "list[str]":
    """The parts of gkernel that have run, and the record that an installer writes anew for every upgrade."""
    from glob import escape, glob

    modules = [file for package, file in _module_files() if package == "expanders"]
    beside = escape(os.path.dirname(expanders.__path__[0]))
    return [*sorted(modules), *glob(os.path.join(beside, "graph_kernel_expander-*.dist-info", "RECORD"))]


def _module_files() -> Iterator["tuple[str, str]"]:
    """Each module's top-level package, and its file."""
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__file__", None)
        if isinstance(file, str) and os.path.isfile(file):
            yield name.partition(".")[0], os.path.abspath(file)
