"""The chat page and the inspector: their files, their data and the admin's login.

These routes serve the pages alone. They are no part of the API, and may change with any release.
"""

from typing import Any

from chatloom.server.http.routing import Route, Router
from chatloom.server.inspector import apps, assets, conversations, runs, session, support, trials

_ROUTERS: list[Router[Any]] = [
    assets.route,
    session.route,
    apps.route,
    apps.service_route,
    conversations.route,
    runs.route,
    support.route,
    trials.route,
]

routes: list[Route[Any]] = [route for router in _ROUTERS for route in router.routes]
