"""What serving customers needs: a run's version, hand-offs with their webhooks, quotas and reloads."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("runs", sa.Column("version", sa.Text))
    op.add_column("runs", sa.Column("found_nothing", sa.Boolean))
    op.add_column("conversations", sa.Column("handoff_id", sa.Text))
    op.create_table(
        "handoffs",
        sa.Column("id", sa.Text, primary_key=True),
        _of_conversation(),
        sa.Column("app", sa.Text, nullable=False),
        sa.Column("asked_by", sa.Text, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("operator", sa.Text),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("ended_at", sa.Double),
    )
    op.create_index("handoffs_by_conversation", "handoffs", ["conversation_id"])
    op.create_index("handoffs_by_app", "handoffs", ["app", "created_at"])
    op.create_index("handoffs_by_end", "handoffs", ["ended_at", "created_at"])
    op.create_table(
        "webhooks",
        sa.Column("id", sa.Text, primary_key=True),
        _of_conversation(),
        sa.Column("app", sa.Text, nullable=False),
        sa.Column("body", sa.JSON, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("due_at", sa.Double, nullable=False),
    )
    op.create_index("webhooks_by_conversation", "webhooks", ["conversation_id"])
    op.create_index("webhooks_by_time", "webhooks", ["due_at"])
    op.create_table(
        "counters",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("used", sa.Double, nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
    )
    op.create_index("counters_by_expiry", "counters", ["expires_at"])
    op.create_table(
        "reloads",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("server", sa.Text, primary_key=True),
        sa.Column("report", sa.JSON),
        sa.Column("created_at", sa.Double, nullable=False),
    )


def _of_conversation() -> sa.Column[str]:
    owner = sa.ForeignKey("conversations.id", ondelete="CASCADE")
    return sa.Column("conversation_id", sa.Text, owner, nullable=False)
