"""The errors for mistakes that a user can mend, and the exit statuses that tell a supervisor what to do."""

CRASHED, MISTAKEN, HUNG = 1, 2, 3  # Only after the second is another try of no use.

_ABOUT_A_PATH = (FileNotFoundError, FileExistsError, IsADirectoryError, NotADirectoryError, PermissionError)


class UserError(ValueError):
    """Bad input or a bad setting. The command line prints the message alone, so it names the cause and the way out."""


class PassingError(UserError):
    """The same command may work later, as when a server is down."""


class NewerFormat(UserError):
    """A later jaxplay wrote it. That is no damage, so it is never skipped."""


def exit_status(error: BaseException) -> int:
    return MISTAKEN if isinstance(error, UserError) and not may_pass(error) else CRASHED


def may_pass(error: BaseException | None) -> bool:
    """By any of its causes. What the system or a bucket's client gives may pass, unless it is about the path."""
    if error is None:
        return False
    is_remote = type(error).__module__.startswith(("gcsfs.", "aiohttp.", "google.auth."))
    is_passing = isinstance(error, PassingError | ConnectionError | TimeoutError) or is_remote
    is_the_systems = isinstance(error, OSError) and bool(error.errno) and not isinstance(error, _ABOUT_A_PATH)
    return is_passing or is_the_systems or may_pass(error.__cause__)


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
