"""HTTP requests on behalf of an app, which reach a private address only if the config allows it."""

from chatloom.outbound.client import Outbound
from chatloom.outbound.messages import Body, FormBody, Multipart, MultipartField, Response, Timeouts
from chatloom.outbound.settings import NetworkSettings

__all__ = [
    "Body",
    "FormBody",
    "Multipart",
    "MultipartField",
    "NetworkSettings",
    "Outbound",
    "Response",
    "Timeouts",
]
