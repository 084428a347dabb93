"""A document that is uploaded to a knowledge base keeps its file, so that it can be downloaded."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    owned = sa.ForeignKey("knowledge_documents.id", ondelete="CASCADE")
    op.create_table(
        "knowledge_originals",
        sa.Column("document_id", sa.Text, owned, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
