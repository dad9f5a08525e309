"""Files that only their owner can read."""

import os
import secrets
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from turnguard.base.errors import UserError

KEY_FILE = "digest.key"


def create_private_file(path: Path, content: bytes = b"") -> None:
    """Creates the file unless it exists. Of two processes that try at once, one wins."""
    try:
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with NamedTemporaryFile(dir=path.parent) as temporary, suppress(FileExistsError):
                temporary.write(content)
                temporary.flush()
                os.link(temporary.name, path)
        elif path.is_file() and path.stat().st_mode & 0o077:
            path.chmod(0o600)
    except OSError as error:
        raise UserError(f"cannot write to {path.parent}: {error.strerror}") from error


def digest_key(data_dir: Path) -> bytes:
    """Returns this machine's key, which stays out of the database whose digests it protects."""
    path = data_dir / KEY_FILE
    create_private_file(path, secrets.token_hex(32).encode())
    try:
        key = path.read_bytes().strip()
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    if not key:
        raise UserError(f"{path} is empty; delete it, and a new key is made")
    return key
