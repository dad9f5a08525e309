"""Prints the proxy's log in the console format."""

from collections.abc import Iterable, Mapping
from typing import Any, cast

from turnguard.base.record import Record
from turnguard.render.terminal.feed import Feed
from turnguard.render.terminal.screen import SEVERITY_STYLES, Screen


class EventPrinter:
    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._feed = Feed(screen)

    def __call__(self, events: Iterable[Mapping[str, Any]]) -> None:
        for event in events:
            if event["event"] == "exchange":
                self._feed.add(cast(Record, event))
            elif event["event"] == "listening":
                self._print_greeting(event)
            else:
                fields = {k: v for k, v in event.items() if k not in ("event", "level", "time")}
                title = event["event"].replace("_", " ")
                details = "".join(f"  {key}: {value}" for key, value in fields.items())
                self._screen.line((title, SEVERITY_STYLES.get(event["level"], "bold")), details)

    def _print_greeting(self, event: Mapping[str, Any]) -> None:
        line = self._screen.line
        line(("turnguard", "bold"), f" relays to {event['upstream']} in {event['mode']} mode.")
        line((f"export ANTHROPIC_BASE_URL={event['url']}", "cyan"), indent=2)
        line((f"Records go to {event['store']}", "dim"), indent=2)
