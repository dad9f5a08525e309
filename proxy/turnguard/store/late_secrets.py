"""Masks secrets that were recognised in another exchange, or only after they were stored."""

import time
from collections.abc import Iterable, MutableMapping, Sequence
from dataclasses import dataclass, field

import orjson
from cachetools import LRUCache, TTLCache
from sqlalchemy import select

from turnguard.redaction import Redactor
from turnguard.redaction.clues import words_with_fingerprints
from turnguard.redaction.known import KnownSecrets
from turnguard.redaction.memory import INCOMPLETE, newest_fingerprints
from turnguard.store.archive import Entry
from turnguard.store.database import Database, rows_by_keys
from turnguard.store.rewriting import (
    conversations_holding,
    erase_old_copies,
    mask_conversation,
    masked_record,
    unpack_or_empty,
)
from turnguard.store.tables import exchanges

# Another replica stores a record within a second or two, once the store answers.
HOLD_SECONDS = 5
MAX_CONVERSATIONS, MAX_VALUES = 2000, 20_000
# Testing the words of one megabyte takes a third of a second, so the result is cached by part.
MAX_PARTS, PART_SECONDS = 100_000, 600
# Reading this many records takes a few tenths of a second, and happens once.
MAX_RECORDS_READ = 20_000
# Replicas commit out of order, so a record may yet appear among this many of the newest.
RECORDS_OUT_OF_ORDER = 200


@dataclass(slots=True, kw_only=True)
class RecordedEntry(Entry):
    """An entry, with what the recorder knew of its conversation's secrets."""

    redactor: Redactor
    new_secrets: Sequence[bytes] = ()
    """Secrets that are new to the conversation, and that the store may hold unmasked."""
    awaits_parent: bool = False
    """The parent's fingerprints could not be read, so the entry must not be stored yet."""
    is_unsure: bool = False
    """The entry's words have not been tested against all of its fingerprints."""
    held_since: float = field(default_factory=time.monotonic)


class LateSecrets:
    """Used only by the writer's thread. Each method can be retried if the store fails."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._by_conversation = LRUCache[str, dict[bytes, None]](MAX_CONVERSATIONS)
        self._by_part: MutableMapping[bytes, list[bytes]] = TTLCache(MAX_PARTS, PART_SECONDS)
        self._searched = LRUCache[bytes, bool](MAX_VALUES)
        self._stored_fingerprints: set[str] = set()
        self._last_read: set[int] = set()
        self._has_old_copies = False

    def release(self, held: Sequence[RecordedEntry]) -> None:
        """Ends the wait of each entry whose parent is now stored, or is overdue."""
        query, ids = select(exchanges.c.id, exchanges.c.record), {e.record["parent"] for e in held}
        with self._database.connect() as connection:
            rows = rows_by_keys(connection, query, exchanges.c.id, ids)
            parents = {id: _fingerprints_of(record) for id, record in rows}
        for entry in held:
            record = entry.record
            if (inherited := parents.get(record["parent"])) is None:
                if time.monotonic() - entry.held_since < HOLD_SECONDS:
                    continue
                inherited = [INCOMPLETE]
                if entry.contents:
                    entry.contents, entry.contents_lost = None, "dropped"
            parents[record["id"]] = newest_fingerprints(
                [*inherited, *record.get("fingerprints", ())]
            )
            entry.record = record.copy()
            if fingerprints := parents[record["id"]]:
                entry.record["fingerprints"] = fingerprints
            entry.awaits_parent = False

    def before_writing(self, batch: Iterable[Entry]) -> None:
        """Masks in each entry the secrets that were recognised since it was redacted."""
        entries = [entry for entry in batch if isinstance(entry, RecordedEntry)]
        if any(INCOMPLETE in entry.record.get("fingerprints", ()) for entry in entries):
            self._read_fingerprints()
        for entry in entries:
            if entry.is_unsure:
                self._test_words(entry)
            if secrets := self._by_conversation.get(entry.record["conversation"]):
                redactor = entry.redactor.with_secrets(secrets)
                entry.record = masked_record(entry.record, redactor)
                entry.contents = entry.contents and entry.contents._replace(redactor=redactor)

    def after_writing(self, batch: Iterable[Entry]) -> None:
        """Masks each new secret in whatever was stored before it was recognised."""
        for entry in batch:
            if isinstance(entry, RecordedEntry) and entry.new_secrets:
                self._mask_everywhere(entry)
                entry.new_secrets = ()
        if self._has_old_copies:
            erase_old_copies(self._database)
            self._has_old_copies = False

    def _mask_everywhere(self, entry: RecordedEntry) -> None:
        record, secrets = entry.record, entry.new_secrets
        redactor = entry.redactor.with_known_secrets(KnownSecrets(secrets), ())
        unsearched = [secret for secret in secrets if secret not in self._searched]
        conversations = conversations_holding(self._database, redactor, unsearched)
        # A search misses a value inside a longer word, so the entry's conversation is always
        # scanned.
        if record["conversation"] != record["id"]:
            conversations.add(record["conversation"])
        for conversation in conversations:
            if mask_conversation(self._database, conversation, redactor):
                self._has_old_copies = True
                # The conversation may be another caller's, whose next turn sends the value again.
                self._remember(conversation, secrets)
        self._searched.update(dict.fromkeys(unsearched, True))

    def _test_words(self, entry: RecordedEntry) -> None:
        masker, contents = entry.redactor.masker, entry.contents
        wanted = set(entry.record.get("fingerprints", ()))
        if is_incomplete := INCOMPLETE in wanted:
            wanted |= self._stored_fingerprints
        if not (wanted := wanted - {INCOMPLETE, *map(masker.fingerprint, masker.known.secrets)}):
            return
        found = list(words_with_fingerprints(masker, entry.record, wanted))
        if contents:
            found += words_with_fingerprints(
                masker, [contents.request.envelope, contents.response], wanted
            )
            for part in contents.request.parts():
                if (in_part := self._by_part.get(part.digest)) is None:
                    in_part = list(words_with_fingerprints(masker, part.value(), wanted))
                    if is_incomplete:
                        self._by_part[part.digest] = in_part
                found += in_part
        self._remember(entry.record["conversation"], found)

    def _read_fingerprints(self) -> None:
        sequence = exchanges.c.sequence
        newer = sequence > max(self._last_read, default=0) - RECORDS_OUT_OF_ORDER
        newest = select(sequence).where(newer).order_by(sequence.desc()).limit(MAX_RECORDS_READ)
        with self._database.connect() as connection:
            stored = set(connection.scalars(newest).all())
            unread = stored - self._last_read
            for (record,) in rows_by_keys(connection, select(exchanges.c.record), sequence, unread):
                self._stored_fingerprints.update(_fingerprints_of(record))
        self._last_read = stored

    def _remember(self, conversation: str, secrets: Sequence[bytes]) -> None:
        if secrets:
            self._by_conversation.setdefault(conversation, {}).update(dict.fromkeys(secrets))


def _fingerprints_of(record: bytes) -> list[str]:
    return list(orjson.loads(unpack_or_empty(record)).get("fingerprints", ()))
