"""What a store really holds, seen from outside its own code."""

import sqlite3
from contextlib import closing

from turnguard.store.database import FILE_NAME
from turnguard.store.packing import unpack
from turnguard.store.tables import metadata

ZSTD = b"\x28\xb5\x2f\xfd"


def everything_stored(data_dir):
    """Every file as it lies on disk, and every compressed value opened up."""
    parts = [path.read_bytes() for path in data_dir.iterdir()]
    with closing(sqlite3.connect(data_dir / FILE_NAME)) as db:
        for table in metadata.tables:
            values = (value for row in db.execute(f"SELECT * FROM {table}") for value in row)
            packed = (value for value in values if isinstance(value, bytes))
            parts += [unpack(value) for value in packed if value.startswith(ZSTD)]
        db.execute("CREATE VIRTUAL TABLE temp.words USING fts5vocab(main, said, row)")
        parts += [word.encode() for (word,) in db.execute("SELECT term FROM temp.words")]
    return b"\n".join(parts).decode(errors="replace")


def bytes_on_disk(data_dir):
    return sum(path.stat().st_size for path in data_dir.iterdir())
