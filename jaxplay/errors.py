"""The error for mistakes that a user can mend."""


class UserError(ValueError):
    """Bad input or a bad setting. The command line prints the message alone, so it names the cause and the way out."""
