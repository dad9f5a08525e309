"""`Conversation`: the view of one request that rules read. Malformed fields read as empty."""

import re
from collections.abc import Iterable, Iterator
from hashlib import sha256

from turnguard_rules.model.cache import Cache
from turnguard_rules.model.call_index import CallIndex
from turnguard_rules.model.digest import Digest, canonical_json
from turnguard_rules.model.headers import ApiHeaders
from turnguard_rules.model.lazy import lazy
from turnguard_rules.model.markers import all_markers, message_markers
from turnguard_rules.model.media import MediaFacts
from turnguard_rules.model.message import RUNNING, Block, normal_form, read_blocks
from turnguard_rules.model.paths import Path
from turnguard_rules.model.rounds import CarriedState, Round, Rounds
from turnguard_rules.model.schemas import output_schemas
from turnguard_rules.model.shape import Json, Object, as_list, as_object, as_text
from turnguard_rules.model.split_body import SplitBody
from turnguard_rules.model.tool_loop import LoopStep, step_of
from turnguard_rules.model.tools import Tool, Tools, read_tools
from turnguard_rules.model.turn import Turn
from turnguard_rules.model.vocabulary import (
    CODE_CALLS,
    REFUSED,
    SERVER_CALLS,
    TOOL_USE,
    WAIT_PREFIX,
)

# The approximate memory that a cached `LoopStep` takes for each of its calls.
STEP_BYTES = 150

_BETA_DATE = re.compile(r"-\d{4}-?\d\d-?\d\d$")


def continued_thread(body: Object) -> str | None:
    """Returns the id of the response that a thread request continues, or else None."""
    thread = as_object(body.get("thread"))
    return as_text(thread.get("previous_message_id")) if thread.get("type") == "continue" else None


class Conversation:
    def __init__(
        self,
        body: SplitBody | Object,
        prior: Turn | None,
        digest: Digest,
        now: float | None = None,
        messages_only: bool = False,
        model: str = "",
        headers: ApiHeaders | None = None,
    ) -> None:
        self.messages = body if isinstance(body, SplitBody) else SplitBody.of_value(body, Cache())
        self.fields = fields = self.messages.fields
        self.digest = digest
        self.now = now
        self.headers = headers
        """None if the headers are unknown, as in a saved chat."""
        self.messages_only = messages_only
        """True if the fields other than `messages` are unknown, rather than absent."""
        self.is_thread = continued_thread(fields) is not None
        self.thread = prior if self.is_thread else None
        """The stored response that a thread request continues, if it was found."""
        self._prior = prior
        self._client_calls: dict[str, Block | None] = {}
        self.rounds = self._rounds()
        self.last = self.rounds[-1]

        container = fields.get("container")
        self.container_id = as_text(as_object(container).get("id", container)) or None
        self.model = model or as_text(fields.get("model"))
        self.resumption = as_text(as_object(fields.get("resumption")).get("type"))

    def _rounds(self) -> Rounds:
        if self.thread is None or self.thread_unknown:
            return Rounds(self.messages)
        # A thread's calls are not in the request, so findings point to where results belong.
        path: Path = ("messages", 0) if self.messages else ("messages",)
        open_calls = {call.id: call.as_block(path) for call in self.thread.open_calls}
        thread_calls = [call.as_block(path) for call in self.thread.client_calls]
        # The digest of a call's input stands in for the input, so that repeats can be counted.
        inputs = {outline.key: outline.content for outline in self.thread.blocks}
        for call in thread_calls:
            call.data["input"] = {"digest": inputs.get(call.id, call.id)}
        return Rounds(self.messages, CarriedState(open_calls), thread_calls)

    @property
    def round_cache_key(self) -> tuple[Path | None, bool]:
        """The request-wide facts that can excuse an error in a round."""
        return self.compaction.path if self.compaction else None, self._hides_async_calls

    @lazy
    def is_for_claude(self) -> bool:
        """False for another vendor's model, even if a gateway serves it under Claude's name."""
        served = self._prior.models if self._prior and self.model in self._prior.models else ()
        return all("claude" in name.lower() for name in (self.model, *served) if name)

    @property
    def is_via_gateway(self) -> bool:
        """Whether the model's name has a `vendor/` prefix, which only gateways accept."""
        # Bedrock's and Vertex's own model names contain slashes too.
        is_cloud = self.model.startswith(("arn:", "projects/", "publishers/"))
        return "/" in self.model and not is_cloud

    @lazy
    def betas(self) -> set[str]:
        """The requested betas, without their dates. Bedrock takes betas in the body."""
        sent = [*map(as_text, as_list(self.fields.get("anthropic_beta")))]
        sent += self.headers.betas.replace(",", " ").split() if self.headers else []
        return {_BETA_DATE.sub("", beta) for beta in sent}

    @property
    def thread_unknown(self) -> bool:
        """Whether the request continues a thread whose last turn is unknown."""
        # The API does not say what a thread keeps of a refused reply.
        return self.is_thread and (self.thread is None or self.thread.stop_reason in REFUSED)

    @property
    def start_unseen(self) -> bool:
        """Whether the request is on a thread that began before turnguard saw it."""
        return self.thread_unknown or (self.thread is not None and self.thread.start_unseen)

    @lazy
    def compaction(self) -> Block | None:
        """The newest compaction block. The API ignores everything before it."""
        return next(
            (r.compaction for r in self.rounds.having("compaction")[::-1] if r.compaction), None
        )

    def is_compacted(self, path: Path) -> bool:
        """Whether `path` is in the history that the newest compaction block replaces."""
        return self.compaction is not None and ("messages", 0) <= path < self.compaction.path

    @lazy
    def media(self) -> list[MediaFacts]:
        """The images and documents that the API reads."""
        found = list(self.messages.media())
        return [m for m in found if not self.is_compacted(m.path)] if self.compaction else found

    @lazy
    def cache_markers(self) -> dict[Path, Json]:
        """The markers that count toward the API's limit, as `all_markers` gives them."""
        read = (pair for pair in message_markers(self.messages) if not self.is_compacted(pair[0]))
        markers = all_markers(self.fields, read)
        # A top-level marker applies to the last block, and adds nothing if that is marked.
        blocks = self.messages[-1].blocks if () in markers and self.messages else []
        if blocks and blocks[-1].path in markers:
            del markers[()]
        return markers

    def client_call(self, id: str) -> Block | None:
        """Returns the last client call with this id."""
        if id not in self._client_calls:
            calls = [block for block in self.rounds.blocks_with(id) if block.type == TOOL_USE]
            self._client_calls[id] = calls[-1] if calls else None
        return self._client_calls[id]

    def server_call(self, id: str) -> Block | None:
        """Returns the thread's open server call with this id, or else the first in the request."""
        if self.thread and id in self.rounds[0].open_calls:
            return self.rounds[0].open_calls[id]
        blocks = self.rounds.blocks_with(id)
        return next((b for b in blocks if b.type in SERVER_CALLS or _may_be_a_call(b)), None)

    @lazy
    def call_index(self) -> CallIndex:
        return CallIndex(self.rounds)

    @lazy
    def _running_since(self) -> dict[str, Path]:
        interim = [result for round in self.rounds.having(RUNNING) for result in round.running]
        in_thread: dict[str, Path] = dict.fromkeys(self.thread.running if self.thread else (), ())
        return {result.id: result.path for result in reversed(interim)} | in_thread

    def is_late(self, result: Block) -> bool:
        """Whether the result follows an interim result of the same async call."""
        return self._running_since.get(result.id, result.path) < result.path

    def may_be_late(self, result: Block, round: Round) -> bool:
        """Like `is_late`, but also true if the interim result may be in unseen history."""
        return self.is_late(result) or (result.id not in round.calls and self._hides_async_calls)

    @lazy
    def _hides_async_calls(self) -> bool:
        if self.start_unseen:
            return True
        # An async call can outlive the messages that a compaction replaced.
        return self.compaction is not None and (self.tools is None or self.uses_async_tools)

    def steps(self) -> Iterator[LoopStep]:
        """Yields the steps of the current tool loop, newest first."""
        cache, keys = self.messages.cache, self.messages.keys
        for number in reversed(range(len(self.rounds))):
            step: LoopStep | None
            if self.is_thread:
                step = step_of(self.rounds[number], self.digest)
            else:
                span = self.rounds.indexes(number)
                key = ("step", self.digest.key, *keys[span.start : span.stop])
                if (step := cache.get(key)) is None:
                    step = step_of(self.rounds[number], self.digest)
                    cache.put(key, step, STEP_BYTES * (1 + len(step.calls)))
            if not step.calls:
                return
            yield step
        yield from self.thread.steps if self.thread else ()

    @property
    def waiting(self) -> list[Block]:
        """The server calls that are open when the request ends."""
        return list(self.last.open_calls.values())

    @property
    def answered_code_calls(self) -> list[Block]:
        return [call for call, _ in self.last.pairs() if call.from_code]

    @property
    def waiting_code(self) -> list[Block]:
        return [call for call in self.waiting if call.name in CODE_CALLS]

    @property
    def resumes_code(self) -> bool:
        return bool(self.waiting_code or self.answered_code_calls)

    @lazy
    def tools(self) -> Tools | None:
        """The request's tools, or None if they are unknown, as on a thread with an unseen start."""
        sent = self.fields.get("tools")
        if self.messages_only or (self.is_thread and not sent):
            return self.thread.tools if self.thread else None
        if self._prior and self._prior.tools and self._prior.tools.key == self.tools_key:
            return self._prior.tools
        return read_tools(self.tools_key, as_list(sent), self.digest, self.messages.cache)

    @lazy
    def tools_key(self) -> str | None:
        """A digest of `tools`, or None if they are nested too deeply to serialize."""

        def compute() -> str | None:
            written = canonical_json(as_list(self.fields.get("tools")))
            return self.digest.of_bytes(written) if written else None

        split = self.messages
        return split.cache.memo(("digest", split.tools[0]), compute) if split.tools else compute()

    @lazy
    def definitions_key(self) -> str | None:
        """Like `tools_key`, but it also covers the output format's schema."""
        if not (outputs := [schema.root for schema in output_schemas(self.fields)]):
            return self.tools_key
        written = self.tools_key and canonical_json({self.tools_key: outputs})
        return self.digest.of_bytes(written) if written else None

    @lazy
    def tool_additions(self) -> list[Object]:
        rounds = self.rounds.having("tool_addition", "compaction")
        return [addition for round in rounds for addition in round.tool_additions]

    @property
    def has_unlisted_tools(self) -> bool:
        """Whether earlier messages of the thread added tools that `tools` does not list."""
        return self.thread is not None and self.thread.tools_extended

    @lazy
    def available_tools(self) -> list[Tool]:
        """The entries of `tools`, and the tools that `tool_addition` blocks define."""
        defined = (added["definition"] for added in self.tool_additions if "definition" in added)
        listed = self.tools.entries if self.tools else ()
        return [*listed, *(Tool.read(tool, self.digest) for tool in defined)]

    @lazy
    def uses_async_tools(self) -> bool:
        return any(tool.type.startswith(WAIT_PREFIX) for tool in self.available_tools)

    @property
    def may_run_code(self) -> bool:
        if self.tools is None or self.has_unlisted_tools:
            return True
        return any(tool.may_run_code for tool in self.available_tools)

    @lazy
    def system(self) -> str | None:
        """A digest of the system prompt, or None where it is unknown."""
        if self.messages_only or self.is_thread:
            return self.thread.system if self.thread else None
        blocks = read_blocks(("system",), self.fields.get("system"))
        return self.digest([normal_form(block.data) for block in blocks])

    def prefix_digests(self, counts: Iterable[int]) -> Iterator[tuple[int, str]]:
        """Yields each of the ascending `counts` with a digest of that many leading messages."""
        running, done = sha256(), 0
        for count in counts:
            running.update(self.messages.normal_hash(range(len(self.messages))[done:count]))
            done = count
            yield count, self.digest.of_bytes(running.digest())[:8]


def _may_be_a_call(block: Block) -> bool:
    """Whether the block has an unknown type and its own id, and so may be a new kind of call."""
    return bool(block.id) and not (block.is_known or block.is_server_result)
