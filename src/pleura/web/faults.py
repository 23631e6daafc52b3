"""The server's only log."""

from traceback import format_tb

from pleura.progress import say


def log_fault(error: Exception) -> str:
    """Log where it happened, but not its message, which may quote a name. Returns what to tell the client."""
    kind = type(error).__name__
    say(f"Internal error, {kind}:\n{''.join(format_tb(error.__traceback__))}")
    return f"An internal error ({kind}) stopped this. The server's log says where."
