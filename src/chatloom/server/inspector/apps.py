"""Describes the apps to the pages, and mounts the API's handlers for the operator's chat page."""

from chatloom.app import App
from chatloom.server.api.files import upload_file
from chatloom.server.api.forms import submit_form
from chatloom.server.api.handoffs import hand_back, reply, take_over
from chatloom.server.api.runs import (
    follow_run,
    run_workflow,
    send_chat_message,
    send_completion_message,
    stop_run,
)
from chatloom.server.features.settings import Features
from chatloom.server.http.access import HttpCall
from chatloom.server.http.routing import Params, Router
from chatloom.server.inspector.session import admin, admin_of_app
from chatloom.server.inspector.threads import await_change, list_threads
from chatloom.server.state import Server
from chatloom.values import Json

route = Router("Apps", admin)

service_route = Router("Chat page", admin_of_app)
service_route("POST /inspector/apps/{app}/chat-messages")(send_chat_message)
service_route("POST /inspector/apps/{app}/completion-messages")(send_completion_message)
service_route("POST /inspector/apps/{app}/workflow-runs")(run_workflow)
service_route("POST /inspector/apps/{app}/runs/{task_id}/stop")(stop_run)
service_route("GET /inspector/apps/{app}/runs/{run_id}/events")(follow_run)
service_route("POST /inspector/apps/{app}/forms/{token}")(submit_form)
service_route("POST /inspector/apps/{app}/files")(upload_file)
service_route("GET /inspector/apps/{app}/conversations")(list_threads)
service_route("GET /inspector/apps/{app}/conversations/{conversation_id}/changes")(await_change)
service_route("POST /inspector/apps/{app}/conversations/{conversation_id}/handoff")(take_over)
service_route("POST /inspector/apps/{app}/conversations/{conversation_id}/handoff/messages")(reply)
service_route("DELETE /inspector/apps/{app}/conversations/{conversation_id}/handoff", status=204)(hand_back)


class AppParams(Params):
    app: str


@route("GET /inspector/apps")
async def list_apps(call: HttpCall, params: Params) -> Json:
    apps = call.server.apps
    broken = [{"name": name, "title": name, "fault": why} for name, why in sorted(apps.broken.items())]
    ready = (apps.ready[name] for name in sorted(apps.ready))
    return {"items": [describe_app(call.server, served.app, served.features) for served in ready] + broken}


@route("GET /inspector/apps/{app}/graph")
async def get_graph(call: HttpCall, params: AppParams) -> Json:
    """Only nodes and edges. A node's settings may hold keys, so they never leave the server."""
    export = call.server.apps.get(params.app).app.export
    return {
        "nodes": [
            {"id": n.id, "type": n.type, "title": n.title, "parent": n.parent, "position": n.position}
            for n in export.nodes.values()
        ],
        "edges": [{"source": e.source, "target": e.target, "handle": e.handle} for e in export.edges],
    }


def describe_app(server: Server, app: App, features: Features) -> Json:
    export, about = app.export, app.export.about
    return {
        "name": app.name,
        "title": about.name or app.name,
        "description": about.description,
        "icon": "" if about.icon.isascii() else about.icon,  # ASCII is an image's id or an emoji's name
        "mode": about.mode,
        "is_chat": export.is_chat,
        "inputs": [field.model_dump() for field in export.inputs],
        "opening": features.opening_statement,
        "suggestions": features.suggested_questions,
        "uploads": features.file_upload.model_dump() if features.file_upload.enabled else None,
        "upload_mb": server.settings.upload_mb.model_dump(),
    }
