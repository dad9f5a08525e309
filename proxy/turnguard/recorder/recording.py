"""Makes the record of each job, and what the store is to keep of it."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from cachetools import LRUCache

from turnguard.base.record import Record
from turnguard.config.settings import Settings
from turnguard.pipeline.cache_miss import CacheMisses, Prompts, cache_miss_record
from turnguard.pipeline.draft import RecordDraft
from turnguard.pipeline.records import record_of, rejection_of
from turnguard.pipeline.steps import OnFault
from turnguard.recorder.jobs import Job, SentBodies
from turnguard.recorder.prompts import prompt_of
from turnguard.recorder.requests import Requests
from turnguard.redaction import Redactor, SecretMemory
from turnguard.redaction.clues import password_candidates
from turnguard.redaction.memory import INCOMPLETE, secrets_by_value
from turnguard.store.archive import Entry
from turnguard.store.database import Database
from turnguard.store.late_secrets import RecordedEntry
from turnguard.store.parts import Contents
from turnguard.store.reader import Reader
from turnguard_rules.history.prompt import Prompt
from turnguard_rules.model.digest import Digest
from turnguard_rules.model.shape import Json, as_object
from turnguard_rules.wire.endpoints import other_api
from turnguard_rules.wire.integers import loads_exactly, rounded
from turnguard_rules.wire.route import Endpoint

T = TypeVar("T")

# Exchanges whose follow-up need not ask the store. Most have no fingerprints, and cost 200 bytes.
MAX_RECENT = 20_000
# For the keys and small fields of the requests that a cache miss is compared with.
MAX_RECENT_BYTES = 16 << 20
# A stalled store must not stop the log.
STORE_SECONDS = 1


class Read(NamedTuple):
    redactor: Redactor
    """It knows the secrets of this caller and this conversation."""
    contents: Contents | None = None
    new_secrets: Sequence[bytes] = ()


class Recording:
    def __init__(
        self, settings: Settings, key: bytes, database: Database, on_fault: OnFault
    ) -> None:
        self._stores_content = settings.store_content
        self._digest, self._redactor = Digest(key), settings.redactor(key)
        self._reader = Reader(database)
        self._on_fault = on_fault
        self._requests = Requests()
        self._secrets = SecretMemory()
        self._cache_misses = CacheMisses()
        self._fingerprints = LRUCache[str, Sequence[str]](MAX_RECENT)
        self._tested = LRUCache[str, Sequence[str]](MAX_RECENT)
        self._recent = LRUCache[str, SentBodies](
            MAX_RECENT_BYTES, lambda sent: len(sent.fields) + len(sent.messages) + 500
        )
        self._store_thread = ThreadPoolExecutor(1)
        self._asked: Future[Any] | None = None

    def of(self, job: Job) -> tuple[Record, Entry | None]:
        draft = job.draft
        inherited = self._inherited(draft)
        redactor, contents, new_secrets = self._read(job, inherited or ())
        if inherited is not None:
            self._fingerprints[draft.own["id"]] = redactor.fingerprints
        request = contents.request.whole if contents else dict
        rejection = rejection_of(draft, lambda: as_object(request()), self._on_fault)
        # The record goes to the log at once, even if a secret in it may have been missed.
        is_blind = inherited is None or contents is None
        careful = redactor.with_secrets(_possible_secrets(draft)) if is_blind else redactor
        record = record_of(draft, rejection, careful, self._digest)
        if contents and job.bodies and record["usage"]:
            self._explain_cache(record, draft, job.bodies, contents)

        is_for_a_model = draft.endpoint or other_api(record["method"], record["path"])
        if not (is_for_a_model or record["action"] == "blocked"):
            return record, None
        entry = RecordedEntry(
            record,
            redactor=redactor,
            new_secrets=new_secrets,
            awaits_parent=inherited is None,
            is_unsure=inherited is None or INCOMPLETE in redactor.fingerprints,
        )
        if self._stores_content and draft.endpoint not in (None, Endpoint.BATCH):
            entry.contents, entry.contents_lost = contents, None if contents else "dropped"
        return record, entry

    def _read(self, job: Job, inherited: Sequence[str]) -> Read:
        draft, sent = job
        redactor = self._redactor.for_request(draft.headers)
        if draft.endpoint and draft.own["link"] not in ("first", "exact"):
            # The conversation may have had turns that it is not linked to.
            inherited = [INCOMPLETE, *inherited]
        try:
            if sent is not None:
                return self._with_bodies(draft, sent, redactor, inherited)
        except Exception as fault:  # noqa: BLE001 - the record is worth keeping without them
            self._on_fault("redaction", fault)
        scopes = self._scopes(draft)
        return Read(self._secrets.learn(redactor, scopes, (), inherited, lambda: _quoted(draft)))

    def _with_bodies(
        self, draft: RecordDraft, sent: SentBodies, redactor: Redactor, inherited: Sequence[str]
    ) -> Read:
        request, new, new_parts = self._requests.receive(sent, redactor)
        response, conversation = loads_exactly(sent.response), draft.own["conversation"]
        others = secrets_by_value(redactor, [request.envelope, response]).values()
        secrets = [secret for part in request.parts() for secret in part.secrets]
        secrets += (secret for found in others for secret in found)

        def untested() -> Json:
            # Another replica may have named a value that a message seen here already held.
            has_more = not set(inherited) <= set(self._tested.get(conversation, ()))
            return [request.whole() if has_more else new, response, _quoted(draft)]

        redactor = self._secrets.learn(redactor, self._scopes(draft), secrets, inherited, untested)
        seen = {*inherited, *self._tested.get(conversation, ())}
        if redactor.fingerprints:
            self._tested[conversation] = redactor.fingerprints
        size = sum(len(part.packed) for part in new_parts) + len(sent.fields + sent.response)
        return Read(
            redactor,
            Contents(redactor, draft.headers, request, sent.response_headers, response, size),
            [s for s in dict.fromkeys(secrets) if redactor.masker.fingerprint(s) not in seen],
        )

    @staticmethod
    def _scopes(draft: RecordDraft) -> list[str]:
        # The conversation outlasts a rotated key.
        return [draft.credential, draft.own["conversation"]]

    def _inherited(self, draft: RecordDraft) -> Sequence[str] | None:
        """The fingerprints of the conversation's earlier secrets. None if they cannot be read."""
        parent = draft.own["parent"]
        if parent is None or parent in self._fingerprints:
            return self._fingerprints.get(parent or "", ())
        try:
            record = self._from_store(lambda: self._reader.get(parent))
        except Exception:  # noqa: BLE001 - the writer asks again, and reports a store that fails
            return None
        return record.get("fingerprints", ()) if record else None

    def _explain_cache(
        self, record: Record, draft: RecordDraft, sent: SentBodies, contents: Contents
    ) -> None:
        prompts = Prompts(
            lambda: prompt_of(contents.request),
            lambda: self._with_parent(draft.own["parent"], contents),
        )
        try:
            loss = self._cache_misses.of(draft, contents.response, prompts)
            record["cache_miss"] = cache_miss_record(loss, contents.redactor)
        except Exception as fault:  # noqa: BLE001 - the record is worth keeping without it
            self._on_fault("cache_miss", fault)
        with suppress(ValueError):  # It is larger than the whole cache.
            self._recent[record["id"]] = sent._replace(new={}, evicted=[], response=b"")

    def _with_parent(self, exchange: str, contents: Contents) -> tuple[Prompt, Prompt] | None:
        later = prompt_of(contents.request)
        with suppress(KeyError):
            request = self._requests.request(self._recent[exchange], self._redactor)
            return prompt_of(request), later
        bodies = self._from_store(lambda: self._reader.bodies(exchange))
        stored = as_object(rounded(bodies["request"]["body"])) if bodies else None
        return (Prompt.of(stored), later.masked(contents.redactor.json)) if stored else None

    def _from_store(self, read: Callable[[], T]) -> T:
        if self._asked and not self._asked.done():
            raise TimeoutError("the store has not answered the last question")
        self._asked = asked = self._store_thread.submit(read)
        return asked.result(STORE_SECONDS)


def _quoted(draft: RecordDraft) -> Json:
    return [draft.quoted, *map(str, draft.findings)]


def _possible_secrets(draft: RecordDraft) -> set[bytes]:
    """In the fields of a record that can repeat a message's words."""
    said = [draft.quoted["api_error"], draft.quoted["failure"], *map(str, draft.findings)]
    names = [draft.quoted[name] for name in ("model", "betas", "tool_versions")]
    return password_candidates(said) - password_candidates(names) if any(said) else set()
