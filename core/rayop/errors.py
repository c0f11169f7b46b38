"""The one error that reaches a user as a message, with no traceback."""


class UserError(Exception):
    """Something that the user can put right. The text names the cause and the fix."""
