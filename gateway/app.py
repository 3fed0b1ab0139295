"""The routes."""

from aiohttp import web

from gateway import endpoints
from gateway.admin.api import add_admin
from gateway.console.routes import add_console
from gateway.hub import Hub
from gateway.prefixes import AZURE, PREFIXES, V1, Prefix
from gateway.transports.websocket import Sockets
from gateway.visits import REQUEST_ID, dialect_of, error_response, json_response, keyed
from policies.ledger import new_request_id
from providers.dialects.table import CHAT, MESSAGES, RESPONSES
from providers.errors import ApiError, Fault

HUB = web.AppKey("hub", Hub)
SOCKETS = web.AppKey("sockets", Sockets)


def make_app(hub: Hub) -> web.Application:
    app = web.Application()
    app[HUB] = hub
    app[SOCKETS] = Sockets(hub)
    add = app.router.add_route
    for prefix in PREFIXES:
        _add_prefix(app, hub, prefix)
    deployment = "/openai/deployments/{deployment}" + CHAT.path
    add("POST", deployment, keyed(hub, AZURE, CHAT, endpoints.generate))
    add("GET", "/v1/usage", keyed(hub, V1, None, endpoints.usage))
    add("POST", "/v1/guardrails/check", keyed(hub, V1, None, endpoints.check_text))
    app.router.add_get("/healthz", _alive)
    app.router.add_get("/readyz", _ready)
    add_console(app, hub, add_admin(app, hub))
    add("*", "/{path:.*}", _no_route)
    app.on_response_prepare.append(_stamp)
    return app


def _add_prefix(app: web.Application, hub: Hub, prefix: Prefix) -> None:
    add, path = app.router.add_route, prefix.path
    for dialect in prefix.dialects:
        add("POST", path + dialect.path, keyed(hub, prefix, dialect, endpoints.generate))
    add("GET", path + RESPONSES.path, app[SOCKETS].handler(prefix))
    add("GET", path + "/models", keyed(hub, prefix, None, endpoints.list_models))
    add("GET", path + "/models/{model:.+}", keyed(hub, prefix, None, endpoints.show_model))
    count = keyed(hub, prefix, MESSAGES, endpoints.count_tokens)
    add("POST", path + MESSAGES.path + "/count_tokens", count)


async def _stamp(request: web.Request, response: web.StreamResponse) -> None:
    if REQUEST_ID not in response.headers:
        response.headers[REQUEST_ID] = new_request_id()


async def _alive(request: web.Request) -> web.Response:
    return json_response({"status": "ok"}, 200, {})


async def _ready(request: web.Request) -> web.Response:
    hub = request.app[HUB]
    if hub.draining or not hub.ledger.healthy:
        status = "draining" if hub.draining else "ledger unreachable"
        return json_response({"status": status}, 503, {})
    return json_response({"status": "ok"}, 200, {})


async def _no_route(request: web.Request) -> web.Response:
    routes = request.app.router.routes()
    methods = [r.method for r in routes if r.resource and r.resource.canonical == request.path]
    if methods:
        error = ApiError(Fault.WRONG_METHOD, f"This path takes {' or '.join(methods)}.")
    else:
        paths = ", ".join(V1.path + dialect.path for dialect in V1.dialects)
        error = ApiError(Fault.NOT_FOUND, f"There is no such route. The APIs are at {paths}.")
    dialect = MESSAGES if MESSAGES.path in request.path else dialect_of(request)
    return error_response(
        error, dialect, V1.manner, {"Allow": ", ".join(methods)} if methods else {}
    )
