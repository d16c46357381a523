"""The one import that would take a fifth of the command's start-up."""

import sys
from contextlib import suppress
from importlib import import_module
from types import ModuleType

_MAIL = "email.utils"


def import_validator() -> None:
    """Imports jsonschema_rs without the `email` package, which it loads only to parse its own build date.

    The command owns its process, so it may do this; the library never does.
    """
    if _MAIL in sys.modules:
        return
    stand_in = sys.modules[_MAIL] = ModuleType(_MAIL)
    vars(stand_in)["parsedate_to_datetime"] = str
    try:
        # A release that wants more of the module is imported later, in the ordinary way.
        with suppress(Exception):
            import_module("jsonschema_rs")
    finally:
        del sys.modules[_MAIL]
