"""A trace has its bill beside it, so that a conversation's is summed without opening its traces."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("traces", sa.Column("bill", sa.JSON))
