"""Errors as Dify's clients expect them: `{code, message, status}`."""

from typing import Any

from typing_extensions import TypedDict

from chatloom import errors
from chatloom.engine.events import RunResult
from chatloom.knowledge.storage.bases import NameTakenError

_CODES: dict[type[errors.ChatloomError], tuple[int, str]] = {
    errors.NotFoundError: (404, "not_found"),
    errors.FormClosedError: (412, "human_input_form_submitted"),
    NameTakenError: (409, "dataset_name_duplicate"),
    errors.BusyError: (429, "too_many_requests"),
    errors.ExportError: (400, "app_unavailable"),
    errors.SetupError: (400, "provider_not_initialize"),
    errors.ModelError: (400, "completion_request_error"),
    errors.StoreError: (503, "service_unavailable"),
    errors.ChatloomError: (400, "invalid_param"),
}
_BY_NAME = {kind.__name__: code for kind, code in _CODES.items()}


class ErrorShape(TypedDict):
    code: str
    message: str
    status: int


class ApiError(Exception):
    """An error with a status and a code of its own."""

    def __init__(self, status: int, code: str, message: str, retry_after: int = 1) -> None:
        super().__init__(message)
        self.status, self.code, self.retry_after = status, code, retry_after

    @classmethod
    def of(cls, error: errors.ChatloomError) -> "ApiError":
        return cls(*next(_CODES[kind] for kind in type(error).__mro__ if kind in _CODES), str(error))

    @classmethod
    def of_run(cls, result: RunResult) -> "ApiError":
        return cls(*_BY_NAME.get(result.error_type or "", _CODES[errors.ChatloomError]), result.error or "")

    def body(self) -> ErrorShape:
        return {"code": self.code, "message": str(self), "status": self.status}

    def to_json(self) -> dict[str, Any]:
        """The fields of a stream's `error` event."""
        return dict(self.body())
