"""A run says which arm of a trial it was in, and a trace's errors can be searched."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("runs", sa.Column("trial", sa.Text))
    op.add_column("runs", sa.Column("arm", sa.Text))
    tried = sa.text("trial IS NOT NULL")
    op.create_index("runs_of_trials", "runs", ["created_at"], sqlite_where=tried, postgresql_where=tried)
    op.add_column("traces", sa.Column("errors", sa.Text))
