"""Records the spans of time in which data was lost, so that a report can say it is incomplete."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from sqlalchemy import Connection, case

from turnguard.store.database import Database, insert
from turnguard.store.tables import losses

LOSS_FILE = "lost-records"


class Loss(NamedTuple):
    kind: Literal["records", "uncounted", "expired"]
    """With `records`, the records are gone but still counted.

    With `uncounted`, the counts are missing too. `expired` is like `uncounted`, for data that was
    older than the retention.
    """
    first: float
    last: float

    def overlaps(self, since: float | None, before: float | None) -> bool:
        """A window with no start begins where the store's retention does."""
        has_begun = self.kind != "expired" if since is None else self.last >= since
        return has_begun and (before is None or self.first <= before)


def uncounted_until(found: Iterable[Loss]) -> float | None:
    """Returns the time of the last exchange that is missing from the counts."""
    return max((loss.last for loss in found if loss.kind != "records"), default=None)


def save_loss(connection: Connection, loss: Loss) -> None:
    """Saves a loss, or extends a saved loss with the same kind and start."""
    adding = insert(connection.dialect, losses).values(loss._asdict())
    later = case((losses.c.last > loss.last, losses.c.last), else_=loss.last)
    connection.execute(
        adding.on_conflict_do_update(index_elements=["kind", "first"], set_={"last": later})
    )


def read_losses(database: Database) -> list[Loss]:
    return [Loss(*row) for row in database.rows(losses.select())] + read_loss_file(database.folder)


def write_loss_file(folder: Path, loss: Loss) -> None:
    """Saves a loss in a file while the store is down. The next recorder moves it to the store."""
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (folder / LOSS_FILE).open("a") as file:
            file.write(f"{loss.first} {loss.last}\n")


def read_loss_file(folder: Path | None) -> list[Loss]:
    if folder is None:
        return []
    try:
        text, modified = (folder / LOSS_FILE).read_bytes(), (folder / LOSS_FILE).stat().st_mtime
    except OSError:
        return []
    if text.endswith(b"\n"):
        with suppress(ValueError):
            lines = map(bytes.split, text.splitlines())
            return [Loss("uncounted", float(first), float(last)) for first, last in lines]
    # A full disk cut the file short, so anything before that time may be lost.
    return [Loss("uncounted", 0, modified)]


def import_loss_file(database: Database) -> None:
    if database.folder and (notes := read_loss_file(database.folder)):
        with database.writing() as connection:
            for loss in notes:
                save_loss(connection, loss)
        (database.folder / LOSS_FILE).unlink(missing_ok=True)
