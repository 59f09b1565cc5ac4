"""Who may ask: this machine's user, or whoever has the token; and never another site in their browser."""

import ipaddress
import secrets
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BYTES = 64 * 2**20  # of a request
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self.app, self.token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        stop = self._stop(Request(scope)) if scope["type"] == "http" else None
        await (stop or self.app)(scope, receive, with_headers)

    def _stop(self, request: Request) -> Response | None:
        headers, host = request.headers, request.headers.get("host", "").lower()
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        # Another site can point its own name at this machine, but it cannot know the token.
        if not (self.token or is_loopback(name)):
            return _refusal(403, "Open this page as localhost or 127.0.0.1. To use another name, set token=.")
        is_link = (
            request.method == "GET" and request.scope["path"] == "/" and headers.get("sec-fetch-dest") == "document"
        )
        is_foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site") and not is_link
        if is_foreign or ("origin" in headers and headers["origin"].lower().partition("://")[2] != host):
            return _refusal(403, "Other sites may not use this one. Open its own page.")
        if (length := headers.get("content-length", "")).isdecimal() and int(length) > MAX_BYTES:
            return _refusal(413, f"The request is larger than {MAX_BYTES // 2**20} MB. Send fewer or smaller images.")
        return self._ask_for_token(request, self.token) if self.token else None

    def _ask_for_token(self, request: Request, token: str) -> Response | None:
        cookie = f"rvsl-{request.scope['server'][1]}"  # A browser shares its cookies among a host's ports.
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        given = request.query_params.get("token") or bearer or request.cookies.get(cookie, "")
        if not secrets.compare_digest(given.encode(), token.encode()):
            message = "Open the address that `serve` printed, or send its token as 'Authorization: Bearer TOKEN'."
            return _refusal(401, message, {"WWW-Authenticate": "Bearer"})
        if request.scope["path"] != "/" or "token" not in request.query_params:
            return None
        # The token leaves the address, which may then be sent on.
        response = RedirectResponse(f"/?{urlsplit(str(request.url.remove_query_params('token'))).query}".rstrip("?"))
        response.set_cookie(cookie, token, httponly=True, samesite="lax")
        return response


def _refusal(status: int, message: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"detail": message}, status, headers)
