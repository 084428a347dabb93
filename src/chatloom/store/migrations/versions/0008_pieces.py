"""Long values and files are stored in pieces. Retention and erasing a user get the indexes that they need."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "pieces",
        sa.Column("hash", sa.LargeBinary, primary_key=True),
        sa.Column("conversation_id", sa.Text, sa.ForeignKey("conversations.id", ondelete="CASCADE")),
        sa.Column("run_id", sa.Text, sa.ForeignKey("runs.id", ondelete="CASCADE")),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    op.create_index("pieces_by_conversation", "pieces", ["conversation_id"])
    op.create_index("pieces_by_run", "pieces", ["run_id"])
    op.create_table(
        "file_parts",
        sa.Column("file_id", sa.Text, sa.ForeignKey("files.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("start", sa.Integer, primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    alone = sa.text("conversation_id IS NULL")
    op.create_index(
        "lone_runs_by_user", "runs", ["end_user", "app"], sqlite_where=alone, postgresql_where=alone
    )
    op.create_index("conversations_by_time", "conversations", ["updated_at"])
    op.create_index("files_by_user", "files", ["end_user", "app"])
    op.create_index("files_by_time", "files", ["created_at"])
    op.create_index("end_users_by_time", "end_users", ["updated_at"])
