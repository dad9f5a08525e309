import gzip
import json
import random
import re
import stat

import pytest
import yaml

from tests import builders as b
from tests.files.histories import OLD, jsonl, messages_in, session, stream_json
from tests.redaction.made_up import anthropic_key
from tests.shared_data import shared_path
from turnguard.files.errors import BrokenFileError
from turnguard.files.saving import replace_file
from turnguard_rules import repair

BIG = 123456789012345678901234567890


def conversation(*said, id="toolu_1"):
    call = b.call(id, input={"serial": BIG, "name": "Lámpa"})
    return [
        b.user("Count."),
        b.assistant(*said, call),
        b.user(b.result(id)),
        b.assistant("Four."),
        b.user("Thanks."),
    ]


BROKEN, MENDED = conversation("", id="call:1"), conversation(id="call_1")
UNANSWERED = [b.user("Count."), b.assistant(b.call()), b.user("Well?")]
LINES = {
    "messages": lambda messages: messages,
    "stream-json": stream_json,
    "session": lambda messages: session(messages, OLD),
}


def plain(data, encoding="utf-8"):
    """Without the digest that a rewritten id ends in."""
    return re.sub(r"call_1_\w+", "call_1", data.decode(encoding)).encode(encoding)


def windows(messages):
    text = json.dumps(b.request(*messages), indent="\t", ensure_ascii=False)
    return "\ufeff" + text.replace("\n", "\r\n") + "\r\n"


@pytest.mark.parametrize(
    "saved",
    [
        lambda messages: json.dumps(messages).encode(),
        lambda messages: windows(messages).encode(),
        lambda messages: windows(messages).encode("utf-16-le"),
        lambda messages: jsonl(
            [b.request(*MENDED), b.request(*messages), {"other": 1.50}]
        ).encode(),
        lambda messages: ("\ufeff" + jsonl(messages)).replace("\n", "\r\n").rstrip().encode(),
        lambda messages: jsonl(stream_json(messages)).replace('"id":"msg_', '"id":  "m').encode(),
        lambda messages: json.dumps(
            {"error": {"requestBodyValues": b.request(*messages)}}
        ).encode(),
        lambda messages: json.dumps(
            {"request": {"url": "/v1/messages", "body": json.dumps(b.request(*messages))}}
        ).encode(),
    ],
)
def test_all_that_no_edit_touches_keeps_its_bytes(saved, run, save):
    fixed, again = run("fix", save(saved(BROKEN))), run("fix", path := save(saved(MENDED)))

    output = plain(fixed.stdout_bytes, json.detect_encoding(saved(MENDED)))
    assert (fixed.exit_code, output) == (0, saved(MENDED))
    assert "fixed (safe) tool-use-malformed at messages.1.content.1" in fixed.stderr
    assert (again.stdout_bytes, again.stderr) == (
        saved(MENDED),
        f"{path}: unchanged. No fault is left.\n",
    )


def test_gzip_stays_gzip_through_a_pipe(run):
    fixed = run("fix", "-", input=gzip.compress(json.dumps(BROKEN).encode()))

    assert plain(gzip.decompress(fixed.stdout_bytes)).decode() == json.dumps(MENDED)


def damaged(seed):
    rng = random.Random(seed)
    messages = [b.user("Count.")]
    for turn in range(4):
        ids = [f"toolu_{turn}{n}" for n in range(rng.randint(1, 3))]
        messages += [
            b.assistant("Looking.", *map(b.call, ids)),
            b.user(*(b.result(id, id) for id in ids)),
        ]
    for _ in range(3):
        blocks, others = (rng.choice(messages[1:])["content"] for _ in range(2))
        at = rng.randrange(len(blocks))
        match rng.randrange(4):
            case 0 if len(blocks) > 1:
                del blocks[at]
            case 1:
                blocks.insert(at, dict(blocks[at]))
            case 2:
                blocks.insert(at, b.text(""))
            case 3 if len(blocks) > 1:
                others.append(blocks.pop(at))
    return messages


def blocks_by_role(messages):
    lists = ((m["role"], m["content"]) for m in messages)
    return [(role, x) for role, c in lists for x in ([b.text(c)] if isinstance(c, str) else c)]


@pytest.mark.parametrize("format", LINES)
def test_the_lines_come_to_hold_just_what_the_library_makes_of_them(format, run, save):
    changed = 0
    for seed in range(50):
        text = jsonl(LINES[format](damaged(seed)))
        expected = repair({"messages": messages_in(text)}, unsafe=True)

        fixed = run("fix", "--unsafe", save(text))

        assert fixed.exit_code == expected.has_errors, (seed, fixed.stderr)
        assert blocks_by_role(messages_in(fixed.stdout)) == blocks_by_role(
            expected.request["messages"]
        ), seed
        lines = list(map(json.loads, fixed.stdout.splitlines()))
        known = {None, *(line.get("uuid") for line in lines)}
        assert all({line.get("parentUuid"), line.get("leafUuid")} <= known for line in lines)
        changed += fixed.stdout != text
    assert changed > 30


def test_a_new_line_joins_the_sessions_tree(run, save):
    fixed = run("fix", "--unsafe", save(jsonl(session(UNANSWERED[:2], OLD))))

    *_, call, result, pointer = map(json.loads, fixed.stdout.splitlines())
    assert (result["parentUuid"], result["version"]) == (call["uuid"], OLD)
    assert result["message"]["content"][0]["is_error"] is True
    assert pointer["leafUuid"] == result["uuid"]


def test_a_session_that_its_client_heals_unseen_is_left_alone(run, save):
    text = jsonl(session(conversation("")))

    assert run("fix", "--unsafe", save(text)).stdout == text


def test_half_an_emoji_elsewhere_does_not_disturb_a_safe_repair(run, save):
    def saved(messages):
        return jsonl(session([b.user("Half: \ud83d"), b.assistant("So?"), *messages], OLD))

    fixed = run("fix", path := save(saved(conversation(id="call:1"))))

    assert plain(fixed.stdout_bytes).decode() == saved(MENDED)
    assert "Half" not in run("fix", "--diff", path).stdout


def test_what_is_left_is_said_and_fails(run, save):
    path = save(UNANSWERED)

    fixed = run("fix", path)

    assert (fixed.exit_code, fixed.stdout_bytes) == (1, path.read_bytes())
    assert "error tool-result-missing" in fixed.stderr
    assert "--unsafe would fix 1 more fault" in fixed.stderr


def test_the_file_keeps_a_secret_and_the_diff_masks_it(run, save):
    key = anthropic_key()
    path = save([b.user("Hi"), b.assistant(b.call()), b.user(f"Use {key}", b.result())])

    fixed, diff = run("fix", path), run("fix", "--diff", path)

    assert key in fixed.stdout
    assert key[20:40] not in fixed.stderr + diff.output
    assert '"text": "Use [redacted:' in diff.stdout
    assert {line[0] for line in diff.stdout.splitlines()} == set("-+@ ")


def test_write_keeps_the_mode_a_link_and_every_backup(run, save, tmp_path):
    (tmp_path / "link.json").symlink_to("saved.json")
    for _ in range(2):
        save(BROKEN).chmod(0o640)
        assert run("fix", "--write", "link.json").stdout == ""
    run("fix", "--write", "link.json")

    files = {path.name: path for path in tmp_path.iterdir() if not path.is_symlink()}
    assert {name: json.loads(plain(path.read_bytes())) for name, path in files.items()} == {
        "saved.json": MENDED,
        "saved.json.bak": BROKEN,
        "saved.json.bak1": BROKEN,
    }
    assert {stat.S_IMODE(path.stat().st_mode) for path in files.values()} == {0o640}


def test_a_folder_is_fixed_file_by_file(run, save):
    cut, other, broken = save("{", "all/a.json"), save({}, "all/b.json"), save(BROKEN, "all/c.json")

    assert run("fix", "all").exit_code == 2
    fixed = run("fix", "--write", "all")

    assert (fixed.exit_code, json.loads(plain(broken.read_bytes()))) == (2, MENDED)
    assert (cut.name in fixed.stderr, other.name in fixed.stderr) == (True, False)


def test_a_file_that_changed_meanwhile_is_refused(save, tmp_path):
    path = save("old, and more")

    with pytest.raises(BrokenFileError, match="changed while"):
        replace_file(str(path), b"old", b"new")

    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [(path.name, "old, and more")]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (jsonl(BROKEN) + "{", "cut off"),
        (yaml.safe_dump(BROKEN), "not written back"),
        ("{}", "no Messages request"),
        ("", "no Messages request"),
    ],
)
def test_bad_input_is_refused_and_left_as_it_was(content, complaint, run, save):
    path = save(content)

    fixed = run("fix", "--write", path)

    assert (fixed.exit_code, path.read_text()) == (2, content)
    assert complaint in fixed.stderr


def test_a_file_of_recordings_is_fixed_once_and_for_all(run, save):
    fixed = run("fix", "--unsafe", shared_path("cases/reported.jsonl"))

    assert "fixed (safe)" in fixed.stderr
    assert "error tool-result" not in fixed.stderr
    assert run("fix", "--unsafe", save(fixed.stdout_bytes)).stdout_bytes == fixed.stdout_bytes
