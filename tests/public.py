"""What a package offers to users."""

import inspect


def offered(package):
    """Its `__all__`, or else all that it imports."""
    names = [name for name, value in vars(package).items() if not (name.startswith("_") or inspect.ismodule(value))]
    return getattr(package, "__all__", names)
