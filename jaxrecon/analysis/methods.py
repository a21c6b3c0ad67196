"""What the calls share: the names of the methods, and a default for progress."""

from jaxrecon.io.errors import InputError


def check_method(method: str) -> None:
    if method not in ("auto", "published"):
        raise InputError(f'The method is {method!r}. Use "auto" or "published".')


def silent(_: str) -> None:
    """The default for `progress`."""
