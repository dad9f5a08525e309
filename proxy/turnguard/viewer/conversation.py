"""The page that shows a conversation's timeline."""

from aiohttp import web

from turnguard.base.errors import UserError
from turnguard.explain.timeline import Page, Timeline
from turnguard.explain.usage import conversation_usage
from turnguard.render.html.lanes import Lanes
from turnguard.viewer.visit import NotFoundError, Visit, page


def timeline(visit: Visit) -> web.Response:
    sequence = visit.reader.latest_sequence()
    absent = NotFoundError(f"there is no conversation {visit.id!r}; it may have been pruned")
    try:
        id = visit.reader.find_conversation(visit.id)
    except UserError as error:
        raise absent from error
    conversation = Timeline(visit.reader, id)
    if not (shown := _page(visit, conversation)).steps:
        raise absent
    return page(
        "conversation.html",
        id=id,
        total=len(conversation.ids),
        usage=conversation_usage(visit.reader, id),
        page=shown,
        lanes=Lanes(shown.steps, wanted=visit.text("call")),
        current=visit.text("at"),
        news=visit.link("/news", conversation=id, after=sequence, shown=conversation.ids[-1]),
    )


def _page(visit: Visit, conversation: Timeline) -> Page:
    # Links name a page by an exchange's id, because pruning would shift page numbers.
    positions = conversation.positions | {"end": len(conversation.ids)}
    if (position := positions.get(visit.text("before"))) is not None:
        return conversation.page_before(position)
    if (position := conversation.positions.get(visit.text("at"))) is not None:
        return conversation.page_at(position)
    return conversation.page_from(conversation.positions.get(visit.text("from"), 0))
