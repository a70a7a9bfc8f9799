"""The error for mistakes that a user can mend."""


class UserError(ValueError):
    """Bad input or a bad setting. The command line prints the message alone, so it names the cause and the way out."""


class NewerFormat(UserError):
    """A later jaxplay wrote it. That is no damage, so it is never skipped."""


def require_at_least(low: float, settings: object, *names: str) -> None:
    for name in names:
        value = getattr(settings, name)
        if not low <= value < float("inf"):
            raise UserError(f"{name} must be at least {low}, but it is {value}.")


def require_readable(what: object, version: int, newest: int) -> None:
    if version > newest:
        raise NewerFormat(
            f"{what} has format version {version}, but this jaxplay reads up to version {newest}. Upgrade jaxplay."
        )
