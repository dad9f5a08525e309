"""Policy by tag, and the guards on secrets that no tag can loosen."""

import pickle

import pytest

from tests.builders import client_turn, request, response, result, user
from tests.redaction.made_up import noise
from turnguard.base.errors import UserError
from turnguard.config.settings import Settings, load_settings

ERROR, WARNING = client_turn().reply("Never mind."), client_turn().reply(result(), "Be brief.")
LEAK = request(user(f"DB_PASSWORD={noise(20)}"))
TAGS = {
    "checkout": {"mode": "block", "block_status": 424},
    "search": {"mode": "block", "rule": {"tool-result-missing": "off"}},
    "billing": {"mode": "block", "strict": True},
    "support": {"mode": "repair", "unsafe_fixes": True},
}


def tagged(tag):
    return {"x-turnguard-tag": tag} if tag else {}


async def test_each_tag_has_its_own_policy_whatever_was_cached_for_another(api, start_proxy):
    proxy, api.otherwise = await start_proxy(mode="log", tag=TAGS), response("Four.")
    old_error = request(*ERROR["messages"], {"role": "assistant", "content": "Fine."}, user("Bye."))

    async def sent(body, tag):
        answer = await proxy.post(body, headers=tagged(tag))
        return answer.status, answer.action, answer.rules

    assert await sent(old_error, "search") == (200, "forwarded", [])
    assert await sent(old_error, "checkout") == (424, "blocked", ["tool-result-missing"])
    assert await sent(WARNING, "checkout") == (200, "forwarded", ["sibling-text"])
    assert await sent(WARNING, "billing") == (400, "blocked", ["sibling-text"])
    assert await sent(ERROR, "support") == (200, "repaired", ["tool-result-missing"])
    for tag in (None, "unnamed"):
        assert await sent(ERROR, tag) == (200, "forwarded", ["tool-result-missing"])


@pytest.mark.parametrize("own", [{"mode": "log"}, {"mode": "repair"}, {"strict": False}])
@pytest.mark.parametrize("guard", [{"strict": True}, {"rule": "secret-in-request=block"}])
async def test_a_lenient_tag_still_has_its_secrets_refused(api, start_proxy, guard, own):
    proxy, api.otherwise = await start_proxy(**guard, tag={"lax": own}), response("Four.")

    leak = await proxy.post(LEAK, headers=tagged("lax"))
    assert (leak.action, api.received) == ("blocked", [])
    assert (await proxy.post(WARNING, headers=tagged("lax"))).status == 200


async def test_strict_block_mode_refuses_a_secret_that_a_tag_would_only_log(start_proxy):
    proxy = await start_proxy(strict=True, tag={"lax": {"rule": "secret-in-request=log"}})

    assert (await proxy.post(LEAK, headers=tagged("lax"))).action == "blocked"


async def test_a_tag_may_tighten_the_guard_for_itself(api, start_proxy):
    tags = {"bank": {"rule": {"secret-in-request": "block"}}}
    proxy, api.otherwise = await start_proxy(mode="log", tag=tags), response("Four.")

    for path in ("/v1/messages", "/v1/messages/count_tokens"):
        assert (await proxy.post(LEAK, path)).status == 200
        assert (await proxy.post(LEAK, path, headers=tagged("bank"))).status == 400


@pytest.mark.parametrize(
    ("general", "action"),
    [
        ({}, "off"),
        ({"rule": "secret-in-request=block"}, "log"),
    ],
)
def test_a_tag_that_turns_the_rule_on_secrets_down_is_refused(general, action):
    with pytest.raises(UserError, match="any client can send that tag"):
        Settings(**general, tag={"lax": {"rule": {"secret-in-request": action}}})


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('tag = "checkout"', "a table for each tag"),
        ('[tag]\nmode = "block"', "a table for each tag"),
        ('[tag.a]\nmod = "block"', r"unknown setting tag.a.mod; did you mean mode\?"),
        ('[tag.a]\nmode = "blok"', "bad setting tag.a.mode: expected 'log'"),
        ("[tag.a]\nredact_upstream = false", "a tag has only mode"),
        ('[tag.a]\nsecret_allowlist = [".*"]', "a tag has only mode"),
        ('[tag.a.rule]\nsibling-txt = "off"', "did you mean sibling-text"),
        ('[tags.a]\nmode = "block"', r"did you mean tag\?"),
    ],
)
def test_a_bad_table_is_named(tmp_path, text, words):
    (file := tmp_path / "turnguard.toml").write_text(text)

    with pytest.raises(UserError, match=words):
        load_settings({"config": file})


def test_a_tags_table_is_laid_over_the_flags_and_survives_the_pipe(tmp_path, monkeypatch):
    text = '[tag.my-app]\nmode = "log"\nblock-status = 424\nrule = {sibling-text = "off"}'
    (file := tmp_path / "turnguard.toml").write_text(text)
    # Compose files use this name for an image's version.
    monkeypatch.setenv("TURNGUARD_TAG", "1.2")
    flags = {"config": file, "mode": "block", "rule": "tools-changed=log"}

    settings = pickle.loads(pickle.dumps(load_settings(flags)))

    own = settings.for_tag("my-app")
    assert (own.mode, own.block_status) == ("log", 424)
    assert own.rule == {"tools-changed": "log", "sibling-text": "off"}
    assert settings.in_block_mode().policy_for("my-app").mode == "block"
