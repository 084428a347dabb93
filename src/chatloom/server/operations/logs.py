"""The log: one line an event on stderr, as JSON or as text. No query, answer or key is in it."""

import logging
import sys
from datetime import UTC, datetime

from chatloom.runtime.run import Run
from chatloom.values import dumps

log = logging.getLogger("chatloom.runs")


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return dumps(entry | getattr(record, "fields", {}))


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        fields = "".join(f" {name}={value}" for name, value in getattr(record, "fields", {}).items() if value)
        level = "" if record.levelno == logging.INFO else f"{record.levelname.lower()}: "
        return f"{self.formatTime(record, '%H:%M:%S')} {level}{record.message}{fields}"


def start_logging(log_format: str | None) -> None:
    handler = logging.StreamHandler()
    as_text = log_format == "text" or (log_format is None and sys.stderr.isatty())
    handler.setFormatter(_Text() if as_text else _Json())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("chatloom").setLevel(logging.INFO)


def log_run(run: Run) -> None:
    """An error's text may quote what a user sent, so only its type is logged."""
    result = run.result
    fields = {
        "app": run.record.app,
        "run_id": run.id,
        "conversation_id": result.conversation_id,
        "status": result.status,
        "error_type": result.error_type,
        "tokens": result.usage.total_tokens,
        "seconds": round(result.elapsed, 4),
    }
    log.log(logging.WARNING if result.status == "failed" else logging.INFO, "run", extra={"fields": fields})
