"""The errors whose message is meant for the user."""


class UserError(Exception):
    """Something that the user can put right. The message names the cause and the fix, and is shown as it is."""


class BadArgument(UserError):
    """A request is wrong in itself, so sending it again later will not help."""


def reason_of(error: Exception) -> str:
    """Without the number and the file name that an `OSError` prints."""
    return getattr(error, "strerror", None) or str(error)
