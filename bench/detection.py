"""Recall and false masks, beside an established scanner: `python -m bench.detection [FOLDER…]`.

Published code and recorded traffic hold no real secret, so each mask there only costs readability.
`--peer` is the `detect-secrets` command, from an environment of its own.
"""

import argparse
import gzip
import json
import re
import subprocess
import sysconfig
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from tests.redaction.outputs import look_alikes, outputs
from turnguard.redaction import Redactor

SUFFIXES = (".py", ".js", ".ts", ".md", ".json", ".txt", ".yml", ".yaml", ".toml", ".html", ".sh")
# Larger files are generated tables and bundles, and would take the peer hours.
LARGEST = 100_000
MASK = re.compile(r"\[redacted:[a-z-]+:([0-9a-f]{6})\]")


def strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        sealed = ("signature", "data", "encrypted_content", "encrypted_index")
        yield from strings([item for key, item in value.items() if key not in sealed])
    elif isinstance(value, list):
        for item in value:
            yield from strings(item)


def texts_in(folder: Path) -> list[str]:
    texts: list[str] = []
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        if path.name.endswith(".jsonl.gz"):
            for line in gzip.decompress(path.read_bytes()).splitlines():
                bodies = [e.get("request", {}).get("body") for e in json.loads(line)["exchanges"]]
                texts += strings(bodies)
        elif path.suffix in SUFFIXES and path.stat().st_size <= LARGEST:
            texts.append(path.read_text(errors="replace"))
    return list(dict.fromkeys(texts))


def lines_flagged(peer: str, texts: Sequence[str]) -> list[set[int]]:
    with tempfile.TemporaryDirectory() as folder:
        for index, text in enumerate(texts):
            Path(folder, f"{index}.txt").write_text(text, errors="replace")
        command = [peer, "-c", "1", "scan", "--all-files", "--no-verify", "."]
        found = json.loads(subprocess.check_output(command, cwd=folder))["results"]
    return [{hit["line_number"] for hit in found.get(f"{n}.txt", ())} for n in range(len(texts))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, default=[sysconfig.get_path("purelib")])
    parser.add_argument("--peer")
    parser.add_argument("--every", type=int, default=1, help="Read every Nth text of a folder.")
    arguments, redactor = parser.parse_args(), Redactor(b"bench")

    for file in ("outputs.txt", "held_back.txt"):
        cases = list(outputs(file))
        ours = sum(not case.leaks_in(redactor.text(case.text)) for case in cases)
        print(f"{file}: {len(cases)} texts, {ours / len(cases):.1%} masked", end="")
        if arguments.peer:
            # It reports lines, not values, so the secret's line is enough.
            lines = [case.text.partition(case.secret)[0].count("\n") + 1 for case in cases]
            flagged = lines_flagged(arguments.peer, [case.text for case in cases])
            theirs = sum(line in found for line, found in zip(lines, flagged, strict=True))
            print(f", {theirs / len(cases):.1%} flagged by the peer", end="")
        print()

    masked = sum(redactor.text(text) != text for text in look_alikes())
    print(f"look_alikes.txt: {len(look_alikes())} texts, {masked} masked")
    innocent = look_alikes() + look_alikes("doubtful.txt")
    reported = sum(any(redactor.find(text)) for text in innocent)
    print(f"with doubtful.txt: {len(innocent)} texts, {reported} with a finding")

    for folder in arguments.folders:
        texts = texts_in(Path(folder))[:: arguments.every]
        masks = [digest for text in texts for digest in MASK.findall(redactor.text(text))]
        size = sum(map(len, texts)) / 1e6
        print(f"{folder}: {size:.1f} MB, {len(masks)} masks of {len(set(masks))} values", end="")
        print(f", {sum(len(list(redactor.find(text))) for text in texts)} certain", end="")
        if arguments.peer:
            print(f", {sum(map(len, lines_flagged(arguments.peer, texts)))} by the peer", end="")
        print()


if __name__ == "__main__":
    main()
