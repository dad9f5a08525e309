"""Serves in full what the pages truncate: as JSON, as plain text, or as an export."""

import asyncio
from collections.abc import Iterator

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from turnguard.base.output import escape_controls
from turnguard.base.words import SHORT_ID
from turnguard.explain.blocks import full_text
from turnguard.explain.change_lines import change_lines
from turnguard.explain.exchange_view import as_document
from turnguard.explain.history import History
from turnguard.explain.selection import select
from turnguard.explain.values import pretty
from turnguard.explain.words import no_content
from turnguard.files.minimal import NoMinimalExportError
from turnguard.render.exports import FORMATS
from turnguard.viewer.visit import NotFoundError, ReaderFactory, Visit
from turnguard_rules.model.paths import parse_path
from turnguard_rules.model.shape import Json


def raw_json(visit: Visit) -> web.Response:
    """Serves what `show --json` prints, or the part of the request or response that `at` names."""
    value = _value(visit) if visit.text("at") else as_document(visit.reader, visit.record())
    return web.Response(text=escape_controls(pretty(value)), content_type="application/json")


def whole_text(visit: Visit) -> web.Response:
    return _plain(full_text(_value(visit)))


def whole_diff(visit: Visit) -> web.Response:
    comparison, lines = History(visit.reader).compare(visit.record()), []
    for change in comparison.changes:
        lines += [f"@@ {change.location} @@ {change.summary}", *change_lines(change)]
    return _plain("\n".join(lines) or comparison.note or "Nothing changed.")


def exporter(readers: ReaderFactory) -> Handler:
    def begin(request: web.Request) -> tuple[str, Iterator[bytes]]:
        visit = Visit(request, readers)
        record, form = visit.record(), FORMATS[visit.choice("format", FORMATS) or "jsonl"]
        selection = select(visit.reader, record, whole=bool(visit.number("whole")))
        name = f"turnguard-{record['id'][:SHORT_ID]}.{form.suffix}"
        return name, form.write(visit.reader, selection)

    async def export(request: web.Request) -> web.StreamResponse:
        name, parts = await asyncio.to_thread(begin, request)
        # Produce the first part before sending headers, while a failure can still be an error page.
        try:
            part = await asyncio.to_thread(next, parts, b"")
        except NoMinimalExportError as error:
            raise NotFoundError(str(error)) from None
        response = web.StreamResponse(
            headers={hdrs.CONTENT_DISPOSITION: f'attachment; filename="{name}"'}
        )
        await response.prepare(request)
        try:
            while part:
                await response.write(part)
                part = await asyncio.to_thread(next, parts, b"")
        except ConnectionError:
            pass
        except Exception:
            # Close the connection, so that a truncated export does not look complete.
            if request.transport:
                request.transport.close()
            raise
        return response

    return export


def _plain(text: str) -> web.Response:
    return web.Response(text=escape_controls(text.replace("\r\n", "\n")))


def _value(visit: Visit) -> Json:
    bodies = visit.reader.bodies(visit.record()["id"])
    if bodies is None:
        raise NotFoundError(no_content(visit.record()))
    path = parse_path(visit.text("at"))
    value = bodies["response" if path[0] == "response" else "request"]["body"]
    try:
        for step in path[1:] if path[0] in ("response", "body") else path:
            value = value[str(step) if isinstance(value, dict) else step]
    except (LookupError, TypeError):
        raise NotFoundError(f"this exchange has nothing at {visit.text('at')!r}") from None
    return value
