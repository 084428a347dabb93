"""Today's schema for conversations and runs. A change here needs a migration."""

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)

from chatloom.store.database.json_columns import CompressedList

metadata = MetaData()

_CALLED = text("called_by IS NOT NULL")
_IN_TRIAL = text("trial IS NOT NULL")
_NO_CONVERSATION = text("conversation_id IS NULL")


def belongs_to(table: str, name: str, *, key: bool = False, nullable: bool = False) -> Column[str]:
    """A reference to the row whose deletion takes this one with it."""
    return Column(
        name, Text, ForeignKey(f"{table}.id", ondelete="CASCADE"), primary_key=key, nullable=nullable
    )


conversations = Table(
    "conversations",
    metadata,
    Column("id", Text, primary_key=True),
    Column("app", Text, nullable=False),
    Column("end_user", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("inputs", JSON, nullable=False),
    Column("turns", Integer, nullable=False),  # finished turns; caches use it as a version
    Column("active_run", Text),
    Column("summary", Text, nullable=False),
    Column("summary_turn", Integer, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("updated_at", Double, nullable=False),
    Column("handoff_id", Text),  # set while a person answers in place of the app
    Index("conversations_by_user", "app", "end_user", "updated_at"),
    Index("conversations_by_time", "updated_at"),
)

variables = Table(
    "variables",
    metadata,
    belongs_to("conversations", "conversation_id", key=True),
    Column("name", Text, primary_key=True),
    Column("value", JSON, nullable=False),
    Column("updated_at", Double, nullable=False),
)

# The ledger: each passage or tool result once, however many turns used it.
evidence = Table(
    "evidence",
    metadata,
    belongs_to("conversations", "conversation_id", key=True),
    Column("hash", Text, primary_key=True),
    Column("body", JSON, nullable=False),
)

# A workflow's run, or a conversation's turn and its message.
runs = Table(
    "runs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("app", Text, nullable=False),
    Column("end_user", Text, nullable=False),
    belongs_to("conversations", "conversation_id", nullable=True),
    Column("turn", Integer),  # null until the run has ended
    Column("status", Text, nullable=False),
    Column("query", Text, nullable=False),
    Column("inputs", JSON, nullable=False),
    Column("files", JSON, nullable=False),
    Column("answer", Text, nullable=False),
    Column("outputs", JSON, nullable=False),
    Column("error", Text),
    Column("usage", JSON, nullable=False),
    Column("citations", CompressedList, nullable=False),
    Column("steps", Integer, nullable=False),
    Column("handled_failures", Integer, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("elapsed", Double, nullable=False),
    Column("sources", JSON, nullable=False),  # the turn's evidence, as hashes into the ledger
    Column("speakers", JSON, nullable=False),  # the nodes that called a model
    Column("called_by", Text),  # for a workflow that ran as a tool, the outermost run that it served
    Column("version", Text),  # of the app's export and settings when the run began
    Column("found_nothing", Boolean),  # every retrieval of the run was empty
    Column("trial", Text),
    Column("arm", Text),
    Index("runs_of_trials", "created_at", sqlite_where=_IN_TRIAL, postgresql_where=_IN_TRIAL),
    Index("runs_by_turn", "conversation_id", "turn", unique=True),
    Index("runs_by_app", "app", "created_at"),
    Index("runs_by_time", "created_at"),
    Index("runs_by_caller", "called_by", sqlite_where=_CALLED, postgresql_where=_CALLED),
    Index(
        "lone_runs_by_user",
        "end_user",
        "app",
        sqlite_where=_NO_CONVERSATION,
        postgresql_where=_NO_CONVERSATION,
    ),
)

# One row for each run that is under way. Its process renews it; a lapsed one means that the process died.
leases = Table(
    "leases",
    metadata,
    belongs_to("runs", "run_id", key=True),
    Column("expires_at", Double, nullable=False),
    Column("stop_requested", Boolean, nullable=False),
)

# The columns before `body` sum it up, so that a long conversation is shown without opening its traces.
traces = Table(
    "traces",
    metadata,
    belongs_to("runs", "run_id", key=True),
    Column("tokens", Integer, nullable=False),  # of all its prompts
    Column("faithful_tokens", Integer, nullable=False),
    Column("saved_price", Double, nullable=False),  # 0 if it is in several currencies
    Column("bill", JSON),  # null for a trace of version 1
    Column("written", JSON, nullable=False),  # the names of the conversation variables that it changed
    Column("body", LargeBinary, nullable=False),
    Column("errors", Text),  # errors that a node's error strategy handled, for searching
)

# Pieces of the long values in traces, pauses and bookmarks. Each belongs to a conversation, or else to a run.
pieces = Table(
    "pieces",
    metadata,
    Column("hash", LargeBinary, primary_key=True),
    belongs_to("conversations", "conversation_id", nullable=True),
    belongs_to("runs", "run_id", nullable=True),
    Column("body", LargeBinary, nullable=False),
    Index("pieces_by_conversation", "conversation_id"),
    Index("pieces_by_run", "run_id"),
)

pauses = Table(
    "pauses",
    metadata,
    belongs_to("runs", "run_id", key=True),
    Column("state", JSON, nullable=False),
)

forms = Table(
    "forms",
    metadata,
    Column("token", Text, primary_key=True),
    belongs_to("runs", "run_id"),
    Column("body", JSON, nullable=False),
    Column("expires_at", Double, nullable=False),
    Column("open", Boolean, nullable=False),
    Index("forms_by_run", "run_id"),
    Index("forms_by_expiry", "open", "expires_at"),
)

files = Table(
    "files",
    metadata,
    Column("id", Text, primary_key=True),
    Column("app", Text, nullable=False),
    Column("end_user", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("mime_type", Text, nullable=False),
    Column("size", Integer, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("data", LargeBinary, nullable=False),  # the first part; the rest is in `file_parts`
    Index("files_by_user", "end_user", "app"),
    Index("files_by_time", "created_at"),
)

file_parts = Table(
    "file_parts",
    metadata,
    belongs_to("files", "file_id", key=True),
    Column("start", Integer, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

run_files = Table(
    "run_files",
    metadata,
    belongs_to("runs", "run_id", key=True),
    belongs_to("files", "file_id", key=True),
    Index("run_files_by_file", "file_id"),
)

# Keys that all replicas must share, such as the one that signs file links.
secrets = Table(
    "secrets",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", LargeBinary, nullable=False),
)

api_keys = Table(
    "api_keys",
    metadata,
    Column("id", Text, primary_key=True),
    Column("hash", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("app", Text, nullable=False),  # empty unless the kind is "app"
    Column("ending", Text, nullable=False),  # the last characters, by which a person tells keys apart
    Column("created_at", Double, nullable=False),
    Index("api_keys_by_hash", "hash", unique=True),
)

end_users = Table(
    "end_users",
    metadata,
    Column("id", Text, primary_key=True),
    Column("app", Text, nullable=False),
    Column("end_user", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("updated_at", Double, nullable=False),
    Index("end_users_by_time", "updated_at"),
)

feedback = Table(
    "feedback",
    metadata,
    belongs_to("runs", "run_id", key=True),
    Column("rating", Text, nullable=False),
    Column("content", Text),
    Column("created_at", Double, nullable=False),
    Column("updated_at", Double, nullable=False),
)

annotations = Table(
    "annotations",
    metadata,
    Column("id", Text, primary_key=True),
    Column("app", Text, nullable=False),
    Column("question", Text, nullable=False),
    Column("answer", Text, nullable=False),
    Column("hit_count", Integer, nullable=False),
    Column("created_at", Double, nullable=False),
    Index("annotations_by_app", "app", "created_at"),
)

# Whether an app answers from its annotations. `revision` changes with them, to invalidate caches.
annotation_replies = Table(
    "annotation_replies",
    metadata,
    Column("app", Text, primary_key=True),
    Column("enabled", Boolean, nullable=False),
    Column("threshold", Double, nullable=False),
    Column("revision", Text, nullable=False),
)

# Finds a turn again by its words, for clients that resend the history and keep no conversation id.
bookmarks = Table(
    "bookmarks",
    metadata,
    belongs_to("runs", "run_id", key=True),
    Column("hash", Text, nullable=False),
    Column("continued", Boolean, nullable=False),
    Column("variables", JSON, nullable=False),  # as the turn left them, for a branch that starts there
    Column("created_at", Double, nullable=False),
    Index("bookmarks_by_hash", "hash", "created_at"),
)

# Each time that a person took a conversation over.
handoffs = Table(
    "handoffs",
    metadata,
    Column("id", Text, primary_key=True),
    belongs_to("conversations", "conversation_id"),
    Column("app", Text, nullable=False),
    Column("asked_by", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("operator", Text),  # who replied last; null until someone has
    Column("created_at", Double, nullable=False),
    Column("ended_at", Double),
    Index("handoffs_by_conversation", "conversation_id"),
    Index("handoffs_by_app", "app", "created_at"),
    Index("handoffs_by_end", "ended_at", "created_at"),
)

# Webhook events that are not yet delivered. Each is written in the transaction that caused it.
webhooks = Table(
    "webhooks",
    metadata,
    Column("id", Text, primary_key=True),
    belongs_to("conversations", "conversation_id"),
    Column("app", Text, nullable=False),
    Column("body", JSON, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("due_at", Double, nullable=False),
    Index("webhooks_by_conversation", "conversation_id"),
    Index("webhooks_by_time", "due_at"),
)

# Sums that all replicas share, and that start again from zero when they expire.
counters = Table(
    "counters",
    metadata,
    Column("name", Text, primary_key=True),
    Column("used", Double, nullable=False),
    Column("expires_at", Double, nullable=False),
    Index("counters_by_expiry", "expires_at"),
)

# Requests to reload, in rows whose `server` is empty, and a row for each server's report.
reloads = Table(
    "reloads",
    metadata,
    Column("id", Text, primary_key=True),
    Column("server", Text, primary_key=True),
    Column("report", JSON),  # null until that server is done
    Column("created_at", Double, nullable=False),
)

# Finds a call that the proxy passed on, from the history of a later request.
proxied_calls = Table(
    "proxied_calls",
    metadata,
    belongs_to("runs", "run_id", key=True),
    Column("caller", Text, nullable=False),  # a keyed hash of the credentials, the user and the header
    Column("question", Text, nullable=False),  # only the question's letters and digits
    Column("reply", Text),  # the reply's first letters and digits; null if there was no reply
    Column("link", JSON, nullable=False),
    Column("created_at", Double, nullable=False),
    Index("proxied_calls_by_caller", "caller", "created_at"),
)
