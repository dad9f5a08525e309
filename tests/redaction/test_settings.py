from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.redaction.made_up import PASSWORD, SECRETS, anthropic_key
from turnguard.redaction import Redactor

PLAIN_KEY = "lamps-and-" + "lanterns-7"


def test_a_custom_pattern_is_masked_and_found():
    redactor = Redactor(b"key", patterns=[r"ACME-\d{4}", "clé-é+"])

    assert redactor.text("a ACME-1234 clé-éé").count("[redacted:custom:") == 2
    assert list(redactor.find(["ACME-1234"])) == [((0,), "custom")]


def test_a_custom_pattern_does_not_eat_masks():
    redactor = Redactor(b"key", patterns=["[0-9a-f]{6}"])
    masked = redactor.text("abc123")

    assert redactor.text(masked) == masked


@pytest.mark.parametrize("pattern", ["(", "(?<=a)b", "(\n", "a*", "", r"\b"])
@pytest.mark.parametrize("setting", ["patterns", "allow"])
def test_a_bad_pattern_is_refused_in_one_line(setting, pattern, capfd):
    with pytest.raises(ValueError, match=r"\A.*(not valid RE2|empty string).*\Z"):
        Redactor(b"key", **{setting: [pattern]})

    assert capfd.readouterr().err == ""


def test_the_allowlist_must_match_a_whole_secret():
    value = {"password": PASSWORD, "text": f"password={PASSWORD}"}

    assert Redactor(b"key", allow=[r"hunter\d"]).json(value) == value
    assert Redactor(b"key", allow=["hunter"]).json(value) == Redactor(b"key").json(value) != value


def test_the_allowlist_never_covers_the_requests_own_credential():
    key = SECRETS["anthropic-key"]
    redactor = Redactor(b"key", allow=[".+"]).with_credentials([key])

    shown = [
        redactor.json({"text": key, "api_key": key}),
        redactor.headers([("x-api-key", key), ("user-agent", key)]),
        redactor.url(f"/?key={key}"),
    ]

    assert (key in str(shown), str(shown).count("[redacted:anthropic-key:")) == (False, 5)


def test_a_credential_is_removed_even_from_strings_seen_before():
    redactor = Redactor(b"key")
    value = {PLAIN_KEY: 1, "note": PLAIN_KEY, "list": [f"a{PLAIN_KEY}b"]}
    headers = [("user-agent", PLAIN_KEY)]
    before = redactor.json(value), redactor.headers(headers)
    view = redactor.with_credentials([PLAIN_KEY])

    assert PLAIN_KEY not in str((view.json(value), view.headers(headers)))
    assert (redactor.json(value), redactor.headers(headers)) == before == (value, dict(headers))


@pytest.mark.parametrize("dummy", ["", "x", "test", "not-needed"])
def test_a_dummy_credential_is_not_removed(dummy):
    assert (
        Redactor(b"key").with_credentials([dummy]).text("a test, not-needed")
        == "a test, not-needed"
    )


def test_threads_can_share_a_redactor():
    values = [{f"k{n}": f"v{n}", "text": anthropic_key(n % 5)} for n in range(5000)]
    with ThreadPoolExecutor(4) as pool:
        shared = list(pool.map(Redactor(b"key").json, values))

    assert shared == list(map(Redactor(b"key").json, values))
