"""Builds the fixes that give a result to each unanswered call of a turn."""

from collections import defaultdict
from collections.abc import Mapping

from turnguard_rules.checks.mending import among_results, dropped, is_listed, new_message
from turnguard_rules.model.conversation import Conversation
from turnguard_rules.model.edit import Edit, Fix, Safety
from turnguard_rules.model.message import Block
from turnguard_rules.model.rounds import Round
from turnguard_rules.model.shape import Object
from turnguard_rules.model.vocabulary import SERVER_ID_PREFIXES, TOOL_RESULT

# This text must claim neither success nor failure, and must not invite a second run.
UNKNOWN_OUTCOME = (
    "No result was recorded for this call, so its outcome is unknown. The tool may have run."
)


def fixes_for(request: Conversation, round: Round, calls: list[Block]) -> dict[Block, Fix]:
    """Returns a fix for each call. Calls that are fixed in the same way share one fix."""
    found = {call: result for call in calls if (result := _stray_result(request, call))}
    lost = [call for call in calls if call not in found]
    of_server = dict.fromkeys(call for call in lost if call.id.startswith(SERVER_ID_PREFIXES))
    fillers = {call: _filler(call) for call in lost if call not in of_server}

    move = Fix(Safety.SAFE, "Moved the call's result to follow it.", _answered(round, found))
    drop = Fix(Safety.UNSAFE, "Dropped the server call.", dropped(request, of_server))
    summary = "Added an error result that says the outcome is unknown."
    fill = Fix(Safety.UNSAFE, summary, _answered(round, fillers), last_resort=True)
    return (
        dict.fromkeys(found, move) | dict.fromkeys(of_server, drop) | dict.fromkeys(fillers, fill)
    )


def _stray_result(request: Conversation, call: Block) -> Block | None:
    # Without an id, nothing shows that a result in another turn is this call's.
    return next(iter(request.answers.results_of(call)), None) if call.id else None


def _filler(call: Block) -> Object:
    result = {"type": TOOL_RESULT, "tool_use_id": call.id, "content": UNKNOWN_OUTCOME}
    return result | {"is_error": True} | ({"toolset_name": call.toolset} if call.toolset else {})


def _answered(round: Round, results: Mapping[Block, Block | Object]) -> list[Edit]:
    """Returns edits that add the results, in a new user message if one was lost between replies."""
    answered = [int(call.path[1]) for call, _ in round.answers() if is_listed(call)]
    last = round.assistant_messages[-1].index if round.assistant_messages else -1
    joined_from = min([*answered, last]) if round.user_messages else last + 1
    by_message: defaultdict[int, list[Block | Object]] = defaultdict(list)
    for call, result in results.items():
        index = int(call.path[1]) if is_listed(call) else -1
        by_message[min(index, joined_from)].append(result)
    edits = []
    for index, blocks in by_message.items():
        is_joined = index == joined_from
        edits += (
            among_results(round, blocks) if is_joined else new_message(index + 1, "user", blocks)
        )
    return edits
