"""The error for a call that cannot be carried out."""


class PleuraError(ValueError):
    """The call, its settings or its data are wrong. The message names the cause."""
