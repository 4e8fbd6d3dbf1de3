"""The errors that a program may want to catch by name."""


class InsufficientData(ValueError):
    """The data cannot support what was asked. The message says what to record."""
