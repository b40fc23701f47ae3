"""The one error that means "the input or a setting is wrong"."""


class InputError(ValueError):
    """A user's mistake. The message names the thing, the value found, what is needed and the way out.

    The command line prints it and exits with status 2; the API returns it as a problem document.

    >>> from anabranch import IncidentDetector
    >>> try:
    ...     IncidentDetector(accept_after=0)
    ... except InputError as error:
    ...     print(error)
    accept_after is 0, but it must be at least 1 record.
    """
