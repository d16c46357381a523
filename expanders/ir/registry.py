"""Tables from a primitive or an op to its NumPy function, and from an op to its domain."""

from __future__ import annotations

from typing import Any, Callable, ClassVar, Optional, TypeVar, Union

from expanders.ir.scalars import prim_to_function

Entry = TypeVar("Entry", bound=Callable[..., Any])
Key = Union[str, type]


class Registry:
    """Users' entries stand over the built-in ones, whichever were registered first."""

    # Each registers more built-in entries. They run at the first miss, so that expanding never pays for them.
    loaders: ClassVar[list[Callable[[], object]]] = []

    def __init__(self) -> None:
        self._builtins: dict[str, Callable[..., Any]] = {}
        self._entries: dict[Key, Callable[..., Any]] = {}

    def register(self, key: Key) -> Callable[[Entry], Entry]:
        """A decorator that registers an entry for a name or for a Primitive subclass."""
        key = key if isinstance(key, (str, type)) else key.name
        return lambda entry: _store(self._entries, key, entry)

    def register_builtin(self, name: str) -> Callable[[Entry], Entry]:
        return lambda entry: _store(self._builtins, name, entry)

    def get_override(self, primitive: Any) -> Optional[Callable[..., Any]]:
        """What a user registered for the primitive's own class, else for its name, else for a base."""
        name = _name(primitive)
        own_class, *bases = type(primitive).__mro__
        keys: list[Key] = [own_class, name, *bases]
        for key in keys:
            if key in self._entries:
                return self._entries[key]
        if isinstance(primitive, str):
            for key, entry in self._entries.items():
                if isinstance(key, type) and key.__name__ == name:
                    return entry
        return None

    def get_builtin(self, primitive: Any) -> Optional[Callable[..., Any]]:
        name = _name(primitive)
        if name not in self._builtins:
            for load in self.loaders:
                load()
        return self._builtins.get(name)

    def get(self, primitive: Any) -> Optional[Callable[..., Any]]:
        return self.get_override(primitive) or self.get_builtin(primitive)


def _store(table: dict[Any, Callable[..., Any]], key: Key, entry: Entry) -> Entry:
    table[key] = entry
    return entry


def _name(primitive: Any) -> str:
    return primitive if isinstance(primitive, str) else str(primitive.name)


vm_impl_registry = Registry()
domain_registry = Registry()


def get_vm_impl_fn(primitive: Any) -> Optional[Callable[..., Any]]:
    """The function of NumPy arrays for a primitive or a name, or None when nothing is registered."""
    factory = vm_impl_registry.get_override(primitive)
    if factory is None:
        own = getattr(primitive, "own_compute", None) or prim_to_function(primitive)
        if own is not None:
            return own
        factory = vm_impl_registry.get_builtin(primitive)
    return factory(primitive) if factory else None
