"""The one exception that is meant for a person."""


class BerthError(Exception):
    """Wrong usage or unusable input. The message names the cause; the command prints it and exits with 2."""
