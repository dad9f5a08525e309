"""Recall on tools' output. `bench.detection` has the figures, and the false masks."""

import base64
import json
import re

import pytest

from tests.redaction.made_up import OPAQUE_TOKEN, PASSWORD, noise
from tests.redaction.outputs import look_alikes, outputs
from turnguard.redaction import Redactor, SecretMemory, known, memory
from turnguard.redaction.memory import secrets_by_value

redactor = Redactor(b"key")


def numbered(text):
    return "".join(f"{number:6}\t{line}\n" for number, line in enumerate(text.splitlines(), 1))


def in_json(text):
    return json.dumps({"stdout": text}, ensure_ascii=False)


@pytest.mark.parametrize("shown", [str, numbered, in_json])
def test_nearly_every_secret_is_masked(shown):
    leaks = [output.leaks_in(redactor.text(shown(output.text))) for output in outputs()]

    assert sum(leaks) < 0.02 * len(leaks)


@pytest.mark.parametrize(
    ("opening", "row", "encode"),
    [
        ("id,password\n", "1,{}\n", bytes),
        ("INSERT INTO users (id, password) VALUES ", "(1, '{}'), ", bytes),
        ("COPY users (id, password) FROM stdin;\n", "1\t{}\n", bytes),
        ("kind: Secret\ndata:\n", "  db: {}\n", base64.b64encode),
        ("", "AUTH {}\n", bytes),
    ],
)
def test_a_weak_password_is_masked_however_far_it_is_from_its_heading(opening, row, encode):
    password = encode(b"hunter" + b"42").decode()

    shown = redactor.text(opening + row.format("none") * 100 + row.format(password))

    assert password not in shown


def test_a_look_alike_stays_readable_but_for_its_random_tokens():
    for text in look_alikes():
        if not re.search("[0-9A-Za-z]{32}", text):
            assert redactor.text(text) == text


def test_no_look_alike_is_a_finding_or_changes_a_forwarded_byte():
    for text in look_alikes() + look_alikes("doubtful.txt"):
        body = {"messages": [{"role": "user", "content": text}]}

        assert list(redactor.find(body)) == [], text
        assert redactor.outbound(json.dumps(body).encode()) is None, text


def test_the_pass_over_a_whole_document_rules_out_no_secret():
    for output in outputs():
        assert redactor.json([output.text]) == [redactor.text(output.text)], output.name


def test_a_history_searched_as_one_piece_loses_no_secret():
    messages = [{"content": text} for output in outputs() for text in ("Hello", output.text)]
    changed = [n for n, message in enumerate(messages) if redactor.json(message) != message]

    assert list(secrets_by_value(redactor, messages)) == changed


@pytest.mark.parametrize(
    "text",
    [
        "--- \x1b[32mPASS\x1b[0m: TestParse2FA (0.00s)",
        "Merged the password fix 4f9a1c2e7b",
        "get_password (call_" + noise(24) + ")",
        '<input type="password" class="px-4 py-2 text-gray-700">',
        'echo "done" | tee token.log; docker run postgres:16-alpine3.20',
        "login\nlibdav1d.so.6\npasswd\nperl5.36.0\npostgresql-client-15\nsvg/SkSVGAttribute.h",
        "PASS src/auth2/token.test.js",
        '"js-tokens": "^4.0.0", "secure-password": "~4.0.0",',
        "DB_SECRET=arn:aws:secretsmanager:eu-west-1:123456789012:secret:db-Ab3dE9",
        "a1b2c3d Fix the password reset (#4821)",
        "Refresh the token before it expires, as in commit 4f9a1c2e7b",
        "The password is hashed with pbkdf2_sha256 or argon2id.",
        "password authentication failed for user app_user1",
        "default-token-x7k2p   kubernetes.io/service-account-token   3   12d",
        "docker run -p 8080:80 -u 1000:1000 -w /app2 nginx",
        "mkdir -p build2026 && git log -p 4f9a1c2e7b && mysql -u root -p shop_db2",
        "| Name | Password |\n|---|---|\n| ann | required |",
    ],
)
def test_what_only_stands_near_a_secrets_name_stays_readable(text):
    assert redactor.text(text) == text


def test_memory_forgets_the_oldest_caller_and_the_oldest_value(monkeypatch):
    monkeypatch.setattr(memory, "MAX_VALUES", 3 + 2 * memory.SCOPE_SIZE)
    monkeypatch.setattr(known, "MAX_VALUES", 2)
    secrets, values = SecretMemory(), [f"velvet-otter{n}" for n in range(4)]

    def recalled(caller):
        view = secrets.learn(redactor, [caller], ())
        return [view.text(value) != value for value in values]

    for caller, value in zip("abbbc", [*values, PASSWORD], strict=True):
        secrets.learn(redactor, [caller], [value.encode()])

    assert (recalled("a"), recalled("b")) == ([False] * 4, [False, False, True, True])


@pytest.mark.parametrize(
    ("text", "is_quick"),
    [
        ("token=" * 100, True),
        ("token=" * 1000, False),
        ("words " * 1000, True),
        ("words " * 1000 + OPAQUE_TOKEN, False),
        ("words " * 100_000, False),
    ],
    ids=["short", "hostile", "clean", "the credential", "huge"],
)
def test_a_search_is_quick_if_the_text_is_short_or_has_no_cue(text, is_quick):
    assert (
        redactor.with_credentials([OPAQUE_TOKEN]).is_quick_to_search({"content": text}) is is_quick
    )
