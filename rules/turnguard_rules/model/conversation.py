"""A tolerant view of one request."""

from collections.abc import Iterable, Iterator
from hashlib import sha256
from operator import attrgetter

from turnguard_rules.model.answers import Answers
from turnguard_rules.model.digest import Digest, canonical_json
from turnguard_rules.model.headers import ApiHeaders
from turnguard_rules.model.lazy import lazy
from turnguard_rules.model.media import Media
from turnguard_rules.model.message import Block, Message, normal_form, read_blocks
from turnguard_rules.model.paths import Path, value_at
from turnguard_rules.model.resent import History, read_again, read_history
from turnguard_rules.model.rounds import Carried, Round
from turnguard_rules.model.schemas import output_schemas
from turnguard_rules.model.shape import Json, Object, as_list, as_object, as_text
from turnguard_rules.model.tools import Tool, Tools, read_tools
from turnguard_rules.model.turn import Turn
from turnguard_rules.model.vocabulary import CODE_CALLS, REFUSED, WAIT_PREFIX


def continued_thread(body: Object) -> str | None:
    """The id of the response that the request continues, if the server holds its history."""
    thread = as_object(body.get("thread"))
    return as_text(thread.get("previous_message_id")) if thread.get("type") == "continue" else None


class Conversation:
    def __init__(
        self,
        body: Object,
        prior: Turn | None,
        digest: Digest,
        now: float | None = None,
        earlier: "Conversation | None" = None,
        messages_only: bool = False,
        model: str = "",
        headers: ApiHeaders | None = None,
    ) -> None:
        """The messages that it shares with an `earlier` request are not read again."""
        self.digest = digest
        self.now = now
        self.headers = headers
        """None where they are unknown."""
        self.messages_only = messages_only
        """The other fields are unknown, not absent."""
        self.is_thread = continued_thread(body) is not None
        self.thread = prior if self.is_thread else None
        """The response that a thread continues, if we know it."""
        self._prior = prior
        self.body: Object = body
        self._field_keys: dict[str, str | None] = earlier._keys_shared_with(body) if earlier else {}

        sent = as_list(body.get("messages"))
        if earlier and not self.is_thread and not earlier.is_thread:
            self._history: History = read_again(sent, earlier._history)
            self.body = {**body, "messages": self._history.sent} if sent else body
        else:
            self._history = self._read(sent)
        _, self.messages, self.rounds, self.new_rounds = self._history
        self.last = self.rounds[-1]
        self.notable_rounds = list(filter(attrgetter("is_notable"), self.rounds))

        container = body.get("container")
        self.container_id = as_text(as_object(container).get("id", container)) or None
        self.model = model or as_text(body.get("model"))
        self.resumption = as_text(as_object(body.get("resumption")).get("type"))

    def _keys_shared_with(self, body: Object) -> dict[str, str | None]:
        """The digests that need not be made again. Only for text does `==` prove that."""
        # From a copy, as another thread may be adding one.
        return {
            name: key
            for name, key in self._field_keys.copy().items()
            if (sent := body.get(name)) is self.body.get(name)
            or (isinstance(sent, str) and sent == self.body.get(name))
        }

    def _read(self, sent: list[Json]) -> History:
        if self.thread is None or self.thread_unknown:
            return read_history(sent, Carried())
        # Held calls are not in the request, so findings point at where their answer belongs.
        path: Path = ("messages", 0) if sent else ("messages",)
        open_calls = {call.id: call.as_block(path) for call in self.thread.open_calls}
        held = [call.as_block(path) for call in self.thread.client_calls]
        return read_history(sent, Carried(open_calls), held)

    @lazy
    def premise(self) -> tuple[Path | None, bool]:
        """All that can excuse an error in a round, from outside the rounds up to it."""
        return self.compaction.path if self.compaction else None, self._hides_async_calls

    @lazy
    def is_for_claude(self) -> bool:
        """False for another vendor's model, also one that a gateway serves under Claude's name."""
        served = self._prior.models if self._prior and self.model in self._prior.models else ()
        return all("claude" in name.lower() for name in (self.model, *served) if name)

    @property
    def thread_unknown(self) -> bool:
        """The request answers a turn that we cannot see."""
        # The API does not say what a thread keeps of a refused reply.
        return self.is_thread and (self.thread is None or self.thread.stop_reason in REFUSED)

    @property
    def start_unseen(self) -> bool:
        return self.thread_unknown or (self.thread is not None and self.thread.start_unseen)

    @lazy
    def compaction(self) -> Block | None:
        """The newest compaction block. The API ignores everything before it."""
        return next((r.compaction for r in reversed(self.notable_rounds) if r.compaction), None)

    def is_compacted(self, path: Path) -> bool:
        return self.compaction is not None and ("messages", 0) <= path < self.compaction.path

    @lazy
    def media(self) -> list[Media]:
        """The images and documents that the API reads."""
        found = [item for round in self.notable_rounds for item in round.media]
        return [m for m in found if not self.is_compacted(m.path)] if self.compaction else found

    @lazy
    def cache_markers(self) -> dict[Path, Object]:
        """What carries a marker, in the API's order. The body's own comes last, at `()`."""
        marked: dict[Path, Object] = {
            (field, index): item
            for field in ("tools", "system")
            for index, item in enumerate(as_list(self.body.get(field)))
            if isinstance(item, dict) and item.get("cache_control") is not None
        }
        in_messages = [path for round in self.notable_rounds for path in round.cache_markers]
        marked |= {p: value_at(self.body, p) for p in in_messages if not self.is_compacted(p)}
        if self.body.get("cache_control") is not None:
            # It marks the last block, and so adds nothing where that has a marker.
            blocks = self.messages[-1].blocks if self.messages else []
            if not blocks or blocks[-1].path not in marked:
                marked[()] = self.body
        return marked

    @lazy
    def client_calls(self) -> dict[str, Block]:
        """The last client call with each id."""
        return {id: call for round in self.rounds for id, call in round.calls.items()}

    @lazy
    def server_calls(self) -> dict[str, Block]:
        """The first server call with each id, a thread's open ones among them."""
        calls = [call for round in self.notable_rounds for call in round.server_calls]
        held = self.rounds[0].open_calls if self.thread else {}
        return {call.id: call for call in reversed(calls)} | held

    @lazy
    def answers(self) -> Answers:
        return Answers(self.rounds)

    @lazy
    def _running_since(self) -> dict[str, Path]:
        interim = [result for round in self.notable_rounds for result in round.running]
        held: dict[str, Path] = dict.fromkeys(self.thread.running if self.thread else (), ())
        return {result.id: result.path for result in reversed(interim)} | held

    def is_late(self, result: Block) -> bool:
        """Whether this follows an interim result of the same async call."""
        return self._running_since.get(result.id, result.path) < result.path

    def may_be_late(self, result: Block, round: Round) -> bool:
        """The same, or the interim result may be in history that the request does not show."""
        return self.is_late(result) or (result.id not in round.calls and self._hides_async_calls)

    @lazy
    def _hides_async_calls(self) -> bool:
        if self.start_unseen:
            return True
        # An async call can outlive the messages that a compaction replaced.
        return self.compaction is not None and (self.tools is None or self.uses_async_tools)

    @property
    def newest_user_turn(self) -> list[Message]:
        return next((r.user_messages for r in reversed(self.rounds) if r.user_messages), [])

    @property
    def waiting(self) -> list[Block]:
        """The server calls that are open when the request ends."""
        return list(self.last.open_calls.values())

    @property
    def answered_code_calls(self) -> list[Block]:
        return [call for call, _ in self.last.answers() if call.from_code]

    @property
    def waiting_code(self) -> list[Block]:
        return [call for call in self.waiting if call.name in CODE_CALLS]

    @property
    def resumes_code(self) -> bool:
        return bool(self.waiting_code or self.answered_code_calls)

    @lazy
    def tools(self) -> Tools | None:
        """None where they are unknown, as on a thread whose start we never saw."""
        sent = self.body.get("tools")
        if self.messages_only or (self.is_thread and not sent):
            return self.thread.tools if self.thread else None
        if self._prior and self._prior.tools and self._prior.tools.key == self.tools_key:
            return self._prior.tools
        return read_tools(self.tools_key, as_list(sent), self.digest)

    @property
    def tools_key(self) -> str | None:
        """A digest of the `tools` that were sent, or None if they are too deep to write."""
        if "tools" not in self._field_keys:
            written = canonical_json(as_list(self.body.get("tools")))
            self._field_keys["tools"] = self.digest.of_bytes(written) if written else None
        return self._field_keys["tools"]

    @lazy
    def definitions_key(self) -> str | None:
        """The same, of those and the output format together."""
        if not (outputs := [schema.root for schema in output_schemas(self.body)]):
            return self.tools_key
        written = self.tools_key and canonical_json({self.tools_key: outputs})
        return self.digest.of_bytes(written) if written else None

    @lazy
    def tool_additions(self) -> list[Object]:
        return [addition for round in self.notable_rounds for addition in round.tool_additions]

    @property
    def holds_unlisted_tools(self) -> bool:
        return self.thread is not None and self.thread.tools_extended

    @lazy
    def available_tools(self) -> list[Tool]:
        """`tools`, and those that messages define."""
        defined = (added["definition"] for added in self.tool_additions if "definition" in added)
        listed = self.tools.entries if self.tools else ()
        return [*listed, *(Tool.read(tool, self.digest) for tool in defined)]

    @lazy
    def uses_async_tools(self) -> bool:
        return any(tool.type.startswith(WAIT_PREFIX) for tool in self.available_tools)

    @property
    def may_run_code(self) -> bool:
        if self.tools is None or self.holds_unlisted_tools:
            return True
        return any(tool.may_run_code for tool in self.available_tools)

    @property
    def system(self) -> str | None:
        """A digest of the system prompt, or None where it is unknown."""
        if self.messages_only or self.is_thread:
            return self.thread.system if self.thread else None
        if "system" not in self._field_keys:
            blocks = read_blocks(("system",), self.body.get("system"))
            self._field_keys["system"] = self.digest([normal_form(b.data) for b in blocks])
        return self._field_keys["system"]

    def prefix_digests(self, counts: Iterable[int]) -> Iterator[tuple[int, str]]:
        """A digest of the first `count` messages, for each of the rising `counts`."""
        running, done = sha256(), 0
        for count in counts:
            running.update(b"".join([message.meaning for message in self.messages[done:count]]))
            done = count
            yield count, self.digest.of_bytes(running.digest())[:8]
