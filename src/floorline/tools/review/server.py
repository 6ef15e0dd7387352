"""The page for labelling, served on loopback to whoever has the address that was printed."""

import contextlib
import secrets
import socket
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import msgspec

from floorline.errors import FloorlineError, UsageError
from floorline.extras import how_to_install
from floorline.gates.agreement import Said, agreement, sentences
from floorline.gates.graded import grade
from floorline.model.cases import Case, Record
from floorline.model.report import CaseResult, Report
from floorline.project.labels import Entry
from floorline.tools.review.desk import QUEUES, Desk

if TYPE_CHECKING:
    from starlette.applications import Starlette
    from starlette.requests import Request
    from starlette.responses import Response

HOST = "127.0.0.1"
_MOST_BYTES = 1 << 20
_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
Json = dict[str, Any]


@dataclass(frozen=True)
class Pages:
    """The HTML, and a case as its script reads it. They come from the layer above."""

    labelling: Callable[[], str]
    report: Callable[[Report], str]
    case: Callable[[CaseResult], Json]


class Asked(msgspec.Struct):
    """The query or the body of a request."""

    suite: str = ""
    queue: str = ""
    key: str = ""
    case: str = ""
    good: bool | None = None
    criteria: dict[str, bool] = {}
    note: str = ""
    overrules: bool = False
    gold: str = ""
    id: str = ""


@dataclass(frozen=True)
class Site:
    """What each address answers. Requests are handled one at a time."""

    desks: Mapping[str, Desk]
    pages: Pages
    report: Callable[[], Report]

    def queue(self, asked: Asked) -> Json:
        """With no queue named, the one with the case, or the first with work left in it."""
        desk = self._desk(asked)
        labels = desk.labels()
        done = labels.verdicts.keys() | labels.golds.keys()
        queues = {name: desk.queue(name, labels) for name in QUEUES}
        first = desk.first.get(asked.case)
        likely = (name for name in ("gold", "random") if set(queues[name]) - done)
        name = asked.queue or ("all" if first else next(likely, "random"))
        return {
            "suites": list(self.desks),
            "suite": desk.name,
            "queue": name,
            "key": first and first.key,
            "keys": desk.queue(name, labels),
            "done": sorted(done),
            "queues": [[name, QUEUES[name], len(keys)] for name, keys in queues.items()],
        }

    def item(self, asked: Asked) -> Json:
        """The grader's verdict is sent only once the output has a label."""
        desk, key = self._desk(asked), asked.key
        labels = desk.labels()
        if key in desk.goldless:
            offered, typed = desk.offered_gold(key, labels), labels.golds.get(key)
            draft = typed.gold if typed else offered and offered.output
            return {
                "key": key,
                "case": self._view(desk, desk.goldless[key], offered or Record()),
                "source": labels.logged[key].source if key in labels.logged else None,
                "draft": "" if draft is None else desk.editable(desk.hide(draft)),
                "label": typed,
            }
        if key not in desk.outputs:
            raise UsageError("bad-label", "that output is not among the latest", remedy="")
        output, label = desk.outputs[key], labels.verdicts.get(key)
        case, given = desk.case(output.case.id), desk.grade(output)
        view = self._view(desk, case, output.record, desk.before(output), given.context)
        said, reason = Said.of(given), desk.hide(given.reason)
        verdict = {"passed": said and said.passed, "met": said and said.met, "reason": reason}
        return {
            "key": key,
            "case": view,
            "criteria": [[name, desk.hide(text)] for name, text in desk.criteria(case).items()],
            "label": label,
            "verdict": verdict if label else None,
        }

    def figures(self, asked: Asked) -> Json:
        desk = self._desk(asked)
        desk.labels()
        found = agreement(desk.loaded, grade(desk.loaded, *desk.runs))
        return {"lines": sentences(found) if found else []}

    def label(self, asked: Asked) -> Json:
        if asked.good is None:
            raise UsageError("bad-label", "a label is good or bad", remedy="")
        label = self._desk(asked).label(
            asked.key, asked.good, asked.criteria, asked.note, asked.overrules
        )
        return self._save(asked, label)

    def gold(self, asked: Asked) -> Json:
        return self._save(asked, self._desk(asked).gold(asked.key, asked.gold))

    def undo(self, asked: Asked) -> Json:
        return self._save(asked, self._desk(asked).undo(asked.id))

    def _save(self, asked: Asked, entry: Entry) -> Json:
        [saved] = self._desk(asked).save([entry])
        return self.item(asked) | {"saved": saved.id}

    def _desk(self, asked: Asked) -> Desk:
        name = asked.suite or next(iter(self.desks))
        if name not in self.desks:
            raise UsageError("unknown-suite", f'"{name}" is not under review here', remedy="")
        return self.desks[name]

    def _view(
        self, desk: Desk, case: Case, record: Record, before: object = None, context: object = None
    ) -> Json:
        """Only what the target did: the rest of `extra` may hold a judge's reply."""
        extra = {k: v for k, v in (record.extra or {}).items() if k in ("steps", "diff")}
        blind = CaseResult(
            case.id,
            "unscored",
            False,
            input=desk.hide(case.input),
            expected=desk.hide(case.expected),
            output=desk.hide(record.output),
            extra=desk.hide(extra),
            before=desk.hide(before),
            context=desk.hide(context),
        )
        return self.pages.case(blind)


def serve(site: Site, port: int, on_ready: Callable[[str], None]) -> None:
    """Until it is interrupted. `on_ready` gets the address."""
    try:
        import starlette  # noqa: F401
        import uvicorn
    except ImportError:
        raise UsageError(
            "needs-review",
            "the page for labelling needs starlette and uvicorn",
            remedy=how_to_install("review"),
        ) from None
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise UsageError(
            "port-taken",
            f"port {port} cannot be used: {error.strerror}",
            remedy="Give another with --port, or none to have a free one chosen.",
        ) from None
    port, token = listener.getsockname()[1], secrets.token_urlsafe(24)
    config = uvicorn.Config(
        _application(site, port, token), log_level="error", lifespan="off", ws="none"
    )
    with listener, contextlib.suppress(KeyboardInterrupt):
        on_ready(f"http://{HOST}:{port}/?token={token}")
        uvicorn.Server(config).run([listener])


def _application(site: Site, port: int, token: str) -> "Starlette":
    from starlette.applications import Starlette
    from starlette.responses import Response
    from starlette.routing import Route

    def route(method: str, path: str, answer: Callable[[Asked], str | Json]) -> Route:
        async def endpoint(request: "Request") -> "Response":
            if problem := _objection(request, port, token):
                return Response(problem, 403, _HEADERS, "text/plain")
            try:
                found = answer(await _asked(request))
            except (FloorlineError, msgspec.MsgspecError, UnicodeError) as error:
                said = f"{error}. {getattr(error, 'remedy', '')}".strip()
                return Response(said, 400, _HEADERS, "text/plain")
            if isinstance(found, str):
                return Response(found, 200, _HEADERS, "text/html")
            return Response(msgspec.json.encode(found), 200, _HEADERS, "application/json")

        return Route(path, endpoint, methods=[method])

    return Starlette(
        routes=[
            route("GET", "/", lambda _: site.pages.labelling()),
            route("GET", "/report", lambda _: site.pages.report(site.report())),
            route("GET", "/queue", site.queue),
            route("GET", "/item", site.item),
            route("GET", "/figures", site.figures),
            route("POST", "/label", site.label),
            route("POST", "/gold", site.gold),
            route("POST", "/undo", site.undo),
        ]
    )


def _objection(request: "Request", port: int, token: str) -> str | None:
    """Another site's page can reach loopback too, under its own name or ours."""
    host = request.headers.get("host")
    if host not in (f"{HOST}:{port}", f"localhost:{port}"):
        return f"This server answers only as {HOST}:{port}."
    if request.headers.get("origin", f"http://{host}") != f"http://{host}":
        return "This server answers only its own page."
    if not secrets.compare_digest(request.query_params.get("token", "").encode(), token.encode()):
        return "Open the address that `floorline review` printed. It is new at each start."
    return None


async def _asked(request: "Request") -> Asked:
    if request.method != "POST":
        return msgspec.convert(dict(request.query_params), Asked)
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MOST_BYTES:
            raise UsageError("bad-label", "that is over 1 MiB", remedy="Shorten it.")
    return msgspec.json.decode(body, type=Asked)
