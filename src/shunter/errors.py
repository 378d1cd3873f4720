"""The errors and the warning that shunter raises on purpose."""


class ShunterError(Exception):
    """Base of shunter's errors. A call that raises one has changed nothing."""


class InvalidInputError(ShunterError, ValueError):
    """A value, object or file is malformed, or asks for something that shunter refuses."""


class UnknownKeyError(ShunterError, KeyError):
    """Nothing has that key or name."""

    __str__ = Exception.__str__  # KeyError would put the message in quotes.


class StateError(ShunterError, RuntimeError):
    """The call doesn't suit the present state, such as releasing a workload that isn't being evicted."""


class ShunterWarning(UserWarning):
    """Input was accepted, but a field is unknown or names a feature that shunter doesn't model."""
