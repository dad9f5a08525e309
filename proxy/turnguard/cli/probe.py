import os
import secrets
import sys
import time
from contextlib import closing
from dataclasses import asdict
from importlib.metadata import version
from typing import TYPE_CHECKING, cast

import click

from turnguard.base.errors import UserError
from turnguard.base.output import json_line
from turnguard.base.record import iso_time
from turnguard.cli.options import json_option, with_settings
from turnguard.config.gateway import refuse_to_bypass_gateway
from turnguard.config.settings import Settings
from turnguard.probe.experiment import EXPERIMENTS, trials
from turnguard.probe.kinds import KINDS, MAX_TOKENS
from turnguard.probe.report import ProbeReport, print_conclusion, print_trial
from turnguard.probe.trial import Trial
from turnguard.render.terminal.screen import Screen
from turnguard_rules.model.shape import as_object

if TYPE_CHECKING:
    from turnguard.probe.client import Client

KEY_VARIABLES = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
INTERRUPTED = 130


@click.command()
@click.option("--model", required=True, metavar="NAME", help="The model to ask.")
@click.option(
    "--kind",
    "kind_names",
    type=click.Choice(list(EXPERIMENTS)),
    multiple=True,
    help="Only this kind of turn, or single requests. Repeatable.  [default: all]",
)
@click.option("--yes", "-y", is_flag=True, help="Send the requests without asking.")
@json_option
@with_settings("upstream", "outbound_proxy", "ca_file")
def probe(
    settings: Settings, model: str, kind_names: tuple[str, ...], yes: bool, as_json: bool
) -> None:
    """Try the rules against an API, with your own key.

    It gets real tool turns from the model, continues one of each kind correctly as a control,
    then sends broken continuations. A rule that one request decides is tried with the good and
    the bad example of its page. It prints each rule's severity beside the API's answer.
    The API agrees if it answers an error with a 400, and accepts anything less.

    The key comes from ANTHROPIC_API_KEY or ANTHROPIC_AUTH_TOKEN, and the API from --upstream,
    never from ANTHROPIC_BASE_URL. The requests cost money, so it first says how many it may
    make, and asks. It exits with 0 whatever the API answers.
    """
    refuse_to_bypass_gateway(settings)
    names = [name for name in EXPERIMENTS if name in kind_names or not kind_names]
    kinds = [EXPERIMENTS[name] for name in names]
    variable, key = _key()
    # This is imported late, so that --help does not wait a second for the SDK.
    from turnguard.probe.client import Client

    screen, done, status = Screen(), list[Trial](), 0
    with closing(Client(settings, key, settings.redactor(secrets.token_bytes()))) as client:
        plan = (
            f"This sends at most {sum(kind.max_requests for kind in kinds)} requests for {model} "
            f"to {client.redactor.url(settings.upstream)}, with the key in {variable}. Each may "
            f"use {MAX_TOKENS:,} output tokens, and any web search or code is billed too."
        )
        _get_consent(client.redactor.text(plan), yes)
        try:
            for trial in (trial for kind in kinds for trial in trials(kind, model, client.send)):
                done.append(trial)
                if not as_json:
                    print_trial(screen, as_object(client.redactor.json(asdict(trial))))
        except KeyboardInterrupt:
            # The trials that were already paid for are still reported.
            status = INTERRUPTED
    report = _report(settings, model, names, client, done)
    if as_json:
        sys.stdout.buffer.write(json_line(report))
    else:
        print_conclusion(screen, report)
    sys.exit(status)


def _key() -> tuple[str, str]:
    for variable in KEY_VARIABLES:
        if key := os.environ.get(variable, "").strip():
            if not (key.isascii() and key.isprintable()):
                raise UserError(f"{variable} holds characters that no key has")
            return variable, key
    raise UserError(f"the probe needs your key in {' or '.join(KEY_VARIABLES)}")


def _get_consent(plan: str, is_given: bool) -> None:
    Screen(stderr=True).line(plan)
    if is_given:
        return
    if not (sys.stdin and sys.stdin.isatty()):
        raise UserError("there is no terminal to ask on, so nothing was sent. Agree with --yes.")
    # Not click.confirm, which writes part of its prompt to stdout.
    click.echo("Go on? [y/N] ", err=True, nl=False)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise UserError("nothing was sent.")


def _report(
    settings: Settings, model: str, names: list[str], client: "Client", done: list[Trial]
) -> ProbeReport:
    tools = [tool for name in names if name in KINDS for tool in KINDS[name].tools]
    report = ProbeReport(
        time=iso_time(time.time()),
        turnguard=version("turnguard"),
        upstream=client.redactor.url(settings.upstream),
        model=model,
        served_models=sorted(filter(None, client.served_models)),
        api_version=client.api_version,
        sdk=client.sdk,
        tool_versions=sorted({tool["type"] for tool in tools if "type" in tool}),
        requests=client.requests,
        trials=list(map(asdict, done)),
    )
    return cast(ProbeReport, client.redactor.json(report))
