"""Every error that chatloom raises on purpose, grouped by who must act.

A message is complete by itself: it names the file, node or field, and the remedy.
"""


class ChatloomError(Exception):
    """The base class. The command line and the server show these errors without a traceback."""


class ExportError(ChatloomError):
    """The file is not a Dify export that can run."""


class SetupError(ChatloomError):
    """The operator must supply or correct something: a key, a setting, a package, a permission."""


class InputError(ChatloomError):
    """The caller sent something that cannot be used."""


class NotFoundError(InputError):
    """No such thing exists, or it belongs to another user or app."""


class NoConversationError(NotFoundError):
    def __init__(self, conversation_id: str) -> None:
        super().__init__(
            f"This app and user have no conversation {conversation_id}. Leave it out to start a new one."
        )


class FormClosedError(InputError):
    """A human-input form was answered already, or has expired."""

    def __init__(self, message: str = "This form was already submitted, or has expired.") -> None:
        super().__init__(message)


class BusyError(ChatloomError):
    """A limit on concurrent work was reached; the same call may succeed later."""


class NodeError(ChatloomError):
    """A node could not do its work. Its retries and error strategy apply."""


class ModelError(NodeError):
    """A model's provider refused a call, or did not finish it."""


class StoreError(ChatloomError):
    """The database could not be opened, read or written."""

    is_outage = False
    """The database was unreachable, so a retry may succeed. A write may have been committed."""


def missing_extra(purpose: str, extra: str) -> SetupError:
    remedy = f'In chatloom\'s folder, run: pip install ".[{extra}]"'
    return SetupError(f"{purpose} needs chatloom's `{extra}` extra. {remedy}")
