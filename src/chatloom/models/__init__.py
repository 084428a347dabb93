"""Chat, embedding, reranking and speech models, whichever provider is behind them."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from chatloom.models.registry import Models

__all__ = ["Models"]


def __getattr__(name: str) -> Any:
    # Lazy, so that code which needs only the message types does not load the settings and providers.
    if name == "Models":
        from chatloom.models.registry import Models

        return Models
    raise AttributeError(name)
