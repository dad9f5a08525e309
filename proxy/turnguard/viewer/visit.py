"""What every page uses: the request's sanitised parameters, the store, and HTML responses."""

import math
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import TypeVar

from aiohttp import web

from turnguard.base.errors import UserError
from turnguard.base.record import Record
from turnguard.render.html.templating import templates
from turnguard.store.database import Database
from turnguard.store.filter import Filter
from turnguard.store.reader import Reader

# This is far above any real search or path, and below the databases' limits on expressions.
MAX_PARAMETER_LENGTH = 300
# A number this long stays within 64 bits, even when multiplied by a page's size.
MAX_DIGITS = 15

T = TypeVar("T")


class NotFoundError(Exception):
    pass


class ReaderFactory:
    """Gives readers of the store, and reconnects if the store's file has been replaced."""

    def __init__(self, database: Database) -> None:
        self.name = database.name
        self._database = database
        self._inode: int | None = None

    def reader(self) -> Reader:
        if file := self._database.file:
            with suppress(FileNotFoundError):
                inode = file.stat().st_ino
                if self._inode not in (None, inode):
                    # Pooled connections would go on reading the deleted file.
                    self._database.close()
                self._inode = inode
        if self._database.exists:
            self._database.prepare()
        return Reader(self._database, caches_contents=True)


class Visit:
    def __init__(self, request: web.Request, readers: ReaderFactory) -> None:
        self.url = request.rel_url
        self.id = _cleaned(request.match_info.get("id", ""))
        self.store = readers.name
        self.reader = readers.reader()

    def text(self, name: str) -> str:
        return _cleaned(self.url.query.get(name, ""))

    def choice(self, name: str, choices: Collection[str]) -> str | None:
        return value if (value := self.text(name)) in choices else None

    def number(self, name: str) -> int | None:
        value = self.text(name)
        is_number = value.isascii() and value.isdigit() and len(value) <= MAX_DIGITS
        return int(value) if is_number else None

    def link(self, path: str | None = None, **changes: str | int | None) -> str:
        """Returns this URL with some parameters changed. None removes a parameter."""
        given = {name: self.text(name) for name in self.url.query} | changes
        query = {name: value for name, value in given.items() if value not in (None, "")}
        return str((self.url.with_path(path) if path else self.url).with_query(query))

    def paginate(
        self, rows: Sequence[T], size: int, index: int = 0
    ) -> tuple[Sequence[T], int, int]:
        """Returns one page of rows, its number and the page count. The default page has `index`."""
        pages = max(math.ceil(len(rows) / size), 1)
        number = min(self.number("page") or index // size + 1, pages)
        return rows[(number - 1) * size : number * size], number, pages

    def newest_id(self) -> str | None:
        return next((record["id"] for record in self.reader.newest(Filter(), 1)), None)

    def record(self) -> Record:
        try:
            return self.reader.find(self.id)
        except UserError as error:
            raise NotFoundError(str(error)) from error


def page(template: str, status: int = 200, /, **values: object) -> web.Response:
    html = templates(live=True).get_template(template).render(values)
    return web.Response(status=status, text=html, content_type="text/html")


def notice(status: int, title: str, reason: str, advice: str = "") -> web.Response:
    sentence = reason[:1].upper() + reason[1:] + ("" if reason.endswith((".", "?")) else ".")
    return page("notice.html", status, title=title, reason=sentence, advice=advice)


def _cleaned(value: str) -> str:
    # The databases refuse a NUL or half of a surrogate pair.
    return "".join(c if c.isprintable() else " " for c in value[:MAX_PARAMETER_LENGTH]).strip()
