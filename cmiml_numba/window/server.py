"""The window's server. Only a program on this machine that knows the address's secret can use it."""

import json
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cmiml_numba.data.names import tidy_name
from cmiml_numba.pages.page import page_text
from cmiml_numba.pages.tables import write_result
from cmiml_numba.runtime.cache import digest
from cmiml_numba.runtime.progress import watch
from cmiml_numba.tables.decisions import decision_table
from cmiml_numba.window.session import Session

LOOPBACK = "127.0.0.1"
_MOST_BYTES = 20_000_000
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; img-src 'self' data:; connect-src 'self'; "
    "script-src 'unsafe-inline'; style-src 'unsafe-inline'; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_STATE = (bool, type(None))


@contextmanager
def serving(session: Session, port: int = 0) -> Iterator[str]:
    """Yields the window's address. A request that has begun, such as a write, is finished at the end."""
    token = secrets.token_urlsafe(24)
    app = _guarded(Starlette(routes=[Mount(f"/{token}", routes=_routes(session))]), token)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, lifespan="off", ws="none"))
    with socket.create_server((LOOPBACK, port)) as listener:
        address = f"http://{LOOPBACK}:{listener.getsockname()[1]}/{token}/"
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        while thread.is_alive() and not server.started:
            time.sleep(0.01)
        try:
            yield address
        finally:
            server.should_exit = True
            thread.join()


def _guarded(app: ASGIApp, token: str) -> ASGIApp:
    """Another site's page can reach the loopback address too, even under a name that it controls."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        headers = Headers(scope=scope)
        host, length = headers.get("host", ""), headers.get("content-length", "0")
        respond = app
        if host.partition(":")[0] not in (LOOPBACK, "localhost"):
            respond = _refusal("this server answers only to this machine's own name", 403)
        elif headers.get("origin", f"http://{host}") != f"http://{host}":
            respond = _refusal("this server answers only its own page", 403)
        elif not secrets.compare_digest(f"{scope['path']}/".split("/")[1].encode(), token.encode()):
            respond = _refusal("open the whole address that cmiml review printed", 403)
        elif "transfer-encoding" in headers or not length.isdecimal() or int(length) > _MOST_BYTES:
            respond = _refusal(f"a request must state its length, of at most {_MOST_BYTES:,} bytes", 413)
        await respond(scope, receive, send_with_headers)

    return guarded


def _routes(session: Session) -> list[Any]:
    def page(_: Request) -> Response:
        data = {
            "kind": session.medium.noun,
            "collection": digest(str(session.catalogue.path))[:16],
            "tags": [],
        }
        return HTMLResponse(
            page_text("review.html", title=session.library.scope.name, data=data, is_live=True)
        )

    def answer(sent: Any) -> None:
        if not isinstance(sent, list):
            raise ValueError("the answers must be a list")
        fields = {"id": str, "label": str, "given": _STATE, "present": _STATE}
        session.answer([_fields(one, **fields) for one in sent])

    def view(sent: Any) -> dict[str, Any]:
        bag_id, labels, is_large, words = _fields(sent, id=str, labels=list, isLarge=bool, words=str)
        return session.view(bag_id, list(map(str, labels)), is_large, words)

    def begin_tag(sent: Any) -> str:
        return session.begin_tag(*map(tidy_name, _fields(sent, name=str, description=str)))

    def load(sent: Any) -> int:
        # A new name each time, or the rows that this file lacks would be withdrawn.
        file = session.pictures / f".{secrets.token_hex(4)}" / "decisions.csv"
        file.parent.mkdir()
        file.write_bytes(_fields(sent, text=str)[0].encode())
        try:
            return session.load(file)
        except ValueError as error:
            raise ValueError(str(error).replace(str(file), "the file")) from error
        finally:
            file.unlink()

    def export(_: Any) -> str:
        file = session.pictures / f".{secrets.token_hex(4)}.csv"
        write_result(decision_table(session.answers(with_instances=True)), file)
        return file.read_text("utf-8-sig")

    calls = {
        "status": lambda _: session.status(),
        "round": lambda _: session.round(),
        "answer": answer,
        "evidence": lambda sent: session.answer_instance(
            *_fields(sent, id=str, label=str, position=int, present=_STATE)
        ),
        "view": view,
        "find": lambda sent: session.find(*_fields(sent, words=str, like=str, label=str)),
        "tag": begin_tag,
        "load": load,
        "export": export,
        "changes": lambda _: session.changes(),
        "write": lambda sent: session.write(*_fields(sent, plan=str)),
        "undo": lambda _: session.undo(),
    }
    folders = [session.pictures / name for name in session.medium.showing.review_files]
    for folder in folders:
        folder.mkdir(exist_ok=True)
    # They hold only what ``view`` has drawn of the collection's own items.
    pictures = [Mount(f"/{folder.name}", StaticFiles(directory=folder)) for folder in folders]
    return [Route("/", page), *(_route(name, call) for name, call in calls.items()), *pictures]


def _route(name: str, call: Callable[[Any], Any]) -> Route:
    """It takes JSON and gives JSON, on a thread of its own."""

    def respond(body: bytes) -> Response:
        watch(lambda *_: None)
        try:
            return Response(json.dumps(call(json.loads(body))), media_type="application/json")
        except (ValueError, RecursionError) as error:
            return _refusal(str(error), 400)
        except (OSError, ImportError) as error:
            return _refusal(str(error), 500)

    async def endpoint(request: Request) -> Response:
        return await run_in_threadpool(respond, await request.body())

    return Route(f"/{name}", endpoint, methods=["POST"])


def _fields(sent: Any, **kinds: Any) -> Any:
    """The values of these keys, in order."""
    for name, kind in kinds.items():
        if not (isinstance(sent, dict) and name in sent and isinstance(sent[name], kind)):
            raise ValueError(f"the request has no usable {name!r}")
    return tuple(sent[name] for name in kinds)


def _refusal(cause: str, status: int) -> Response:
    return JSONResponse({"error": cause.encode(errors="backslashreplace").decode()}, status)
