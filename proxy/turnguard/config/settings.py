"""Every setting. A flag wins over TURNGUARD_<NAME>, which wins over the TOML file.

Not pydantic-settings, whose import alone takes longer than `turnguard check` may.
"""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from turnguard.base.errors import UserError
from turnguard.config import values as read
from turnguard.config.tags import TAG_SETTINGS, TagPolicy, refuse_looser_secrets
from turnguard.config.units import parse_duration, parse_size, parse_timeout
from turnguard.config.values import Reader
from turnguard.config.values import nearest as nearest
from turnguard.redaction import Redactor
from turnguard_rules.policy import Mode, Policy, RuleAction

ENV_PREFIX = "TURNGUARD_"


class Kind(NamedTuple):
    read: Reader
    metavar: str = ""


def _choice(*names: str) -> Kind:
    return Kind(read.one_of(*names), "|".join(names))


SWITCH, TEXT, TEXTS = Kind(read.switch), Kind(read.text), Kind(read.texts, "HOST")
RULE_ACTIONS = Kind(read.rule_actions, "ID=off|log|block")
_FILE, _HOST = Kind(read.path, "FILE"), Kind(read.text, "HOST")
_PORT = Kind(read.number(0, 65535), "N")
_REPEATS = Kind(read.number(2, 1000), "N")
_DURATION, _TIMEOUT = Kind(parse_duration, "DURATION"), Kind(parse_timeout, "DURATION")


def _setting(kind: Kind, default: Any, help: str) -> Any:
    return field(default=default, metadata={"kind": kind, "help": help})


# With no repr, since several can hold a secret.
@dataclass(frozen=True, repr=False, eq=False)
class Settings:
    """Takes each value as a user writes it, and raises UserError for a bad one."""

    config: Path | None = _setting(_FILE, None, "A TOML file of settings.")

    upstream: str = _setting(
        Kind(read.base_url, "URL"),
        "https://api.anthropic.com",
        "The API to forward to. It may have a path prefix.",
    )
    host: str = _setting(_HOST, "127.0.0.1", "The address to listen on.")
    port: int = _setting(_PORT, 8787, "The port to listen on; 0 picks a free one.")
    tls_cert: Path | None = _setting(_FILE, None, "Serve HTTPS with this PEM certificate chain.")
    tls_key: Path | None = _setting(_FILE, None, "Its private key, if that is in another file.")
    log_format: Literal["auto", "console", "json"] = _setting(
        _choice("auto", "console", "json"),
        "auto",
        "auto is console on a terminal, and JSON lines otherwise.",
    )

    mode: Mode = _setting(
        _choice(*get_args(Mode)), "log", "Whether errors are only logged, refused, or repaired."
    )
    strict: bool = _setting(SWITCH, False, "Treat warnings as block mode treats errors.")
    rule: Mapping[str, RuleAction] = _setting(
        RULE_ACTIONS, (), "Turn one rule off, or always log or block it. Repeatable."
    )
    rule_files: list[Path] = _setting(
        Kind(read.paths, "FILE"), (), "A Python file of your own rules. Repeatable."
    )
    rule_timeout: float = _setting(_TIMEOUT, "1s", "How long one of your own rules may take.")
    unsafe_fixes: bool = _setting(SWITCH, False, "Let repair mode drop or add content too.")
    block_status: int = _setting(
        Kind(read.number(400, 499), "N"), 400, "The HTTP status of a block."
    )
    max_round_trips: int = _setting(
        Kind(read.number(0, sys.maxsize), "N"), 100, "Warn when a server call stays open for more."
    )
    max_open_time: float = _setting(
        _DURATION, "15m", "Warn when a server call stays open for longer."
    )
    max_same_errors: int = _setting(
        _REPEATS, 4, "Warn when one call gets the same error this often in a row."
    )
    max_same_results: int = _setting(
        _REPEATS, 10, "Warn when one call gets the same result this often in a row."
    )

    redact_upstream: bool = _setting(SWITCH, False, "Mask secrets in requests before forwarding.")
    secret_patterns: list[str] = _setting(TEXTS, (), "Further secrets to mask, as RE2 patterns.")
    secret_allowlist: list[str] = _setting(TEXTS, (), "Values that are no secret, as RE2 patterns.")
    secret: str | None = _setting(TEXT, None, "The digest key that replicas share.")

    sign_aws: bool = _setting(
        SWITCH, False, "Sign requests anew with this machine's AWS credentials. Loopback only."
    )
    outbound_proxy: str | None = _setting(
        Kind(read.http_url, "URL"),
        None,
        "An HTTP proxy to reach the upstream through. Default: HTTPS_PROXY or ALL_PROXY.",
    )
    ca_file: Path | None = _setting(_FILE, None, "A PEM file of further CAs to trust.")
    # The API works on one request for up to an hour, and says nothing unless it streams.
    upstream_timeout: float = _setting(_TIMEOUT, "65m", "Give up on an upstream this silent.")
    grace: float = _setting(_TIMEOUT, "30s", "How long open requests may go on after SIGTERM.")

    cache_size: int = _setting(
        Kind(parse_size, "SIZE"), "256MB", "Memory for recognising messages that are sent again."
    )

    data_dir: Path | None = _setting(
        Kind(read.path, "DIR"), None, "The folder for records. Default: your user data folder."
    )
    store: str | None = _setting(
        Kind(read.text, "URL"),
        None,
        "A postgresql:// or sqlite:/// URL. Default: SQLite in the data folder.",
    )
    store_content: bool = _setting(
        SWITCH, True, "Keep redacted bodies, not only findings and metadata."
    )
    retention: float = _setting(_DURATION, "7d", "Delete older records. The store remembers it.")
    max_size: int = _setting(
        Kind(parse_size, "SIZE"), "1GB", "Keep the store under this size. The store remembers it."
    )

    view_host: str = _setting(_HOST, "127.0.0.1", "The address that the viewer listens on.")
    view_port: int = _setting(_PORT, 8788, "The viewer's port; 0 picks a free one.")
    view_token: str | None = _setting(TEXT, None, "The viewer's token. Default: a random one.")
    view_allowed_hosts: list[str] = _setting(TEXTS, (), "Further names that the viewer answers to.")

    tag: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """What differs for each tag. It has no flag or variable."""
    given: frozenset[str] = frozenset()
    """The settings that the user chose."""

    def __post_init__(self) -> None:
        for name in SETTINGS:
            object.__setattr__(self, name, _read(name, getattr(self, name)))
        object.__setattr__(self, "tag", _read_tags(self.tag))
        for tag, table in self.tag.items():
            refuse_looser_secrets(tag, table.get("rule", {}), self.policy)

    def for_tag(self, tag: str) -> "Settings":
        table = self.tag[tag]
        return replace(self, **{**table, "rule": {**self.rule, **table.get("rule", {})}}, tag={})

    def policy_for(self, tag: str | None) -> Policy:
        if tag is None or tag not in self.tag:
            return self.policy
        return TagPolicy.of(self.for_tag(tag).policy, self.policy)

    def in_block_mode(self) -> "Settings":
        """For the commands that judge requests as block mode would, whatever a tag's mode is."""
        tags = {tag: {**table, "mode": "block"} for tag, table in self.tag.items()}
        return replace(self, mode="block", tag=tags)

    @property
    def data_folder(self) -> Path:
        from platformdirs import user_data_path  # Here, since `check` and `fix` need no store.

        return self.data_dir or user_data_path("turnguard", appauthor=False)

    @property
    def policy(self) -> Policy:
        limits = self.max_round_trips, self.max_open_time
        repeats = self.max_same_errors, self.max_same_results
        return Policy(self.mode, self.strict, self.rule, *limits, *repeats)

    def redactor(self, key: bytes) -> Redactor:
        try:
            return Redactor(key, self.secret_patterns, self.secret_allowlist)
        except ValueError as error:
            raise UserError(f"bad setting secret_patterns or secret_allowlist: {error}") from error


SETTINGS = {setting.name: setting for setting in fields(Settings) if setting.metadata}


def load_settings(flags: Mapping[str, Any]) -> Settings:
    variables = _variables()
    path = _read("config", flags.get("config") or variables.get("config"))
    sources = (_read_file(path) if path else {}), variables, flags
    merged: dict[str, Any] = {name: value for source in sources for name, value in source.items()}
    # Tables are merged, so a flag overrides one rule and keeps the rest.
    tables = (_read("rule", source.get("rule", ())) for source in sources)
    merged["rule"] = {id: action for table in tables for id, action in table.items()}
    # Adding one file must not drop the company's rules.
    lists = (_read("rule_files", source.get("rule_files", ())) for source in sources)
    merged["rule_files"] = [file for files in lists for file in files]
    return Settings(**merged, given=frozenset(merged))


def _read(name: str, value: Any, prefix: str = "") -> Any:
    try:
        return None if value is None else SETTINGS[name].metadata["kind"].read(value)
    except ValueError as error:
        raise UserError(f"bad setting {prefix}{name}: {error}") from None


def _read_tags(tables: Any) -> dict[str, dict[str, Any]]:
    if not isinstance(tables, Mapping) or not all(isinstance(t, Mapping) for t in tables.values()):
        raise UserError("bad setting tag: expected a table for each tag, such as [tag.checkout]")
    if "" in tables:
        raise UserError("bad setting tag: a tag needs a name")
    return {tag: _read_tag(f"tag.{tag}.", _underscored(table)) for tag, table in tables.items()}


def _read_tag(prefix: str, table: Mapping[str, Any]) -> dict[str, Any]:
    for name in table:
        if name in SETTINGS and name not in TAG_SETTINGS:
            raise UserError(f"bad setting {prefix}{name}: a tag has only {', '.join(TAG_SETTINGS)}")
        if name not in SETTINGS:
            raise UserError(f"unknown setting {prefix}{name}{nearest(name, TAG_SETTINGS)}")
    return {name: _read(name, value, prefix) for name, value in table.items()}


def _underscored(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key.replace("-", "_"): value for key, value in table.items()}


def _variables() -> dict[str, str]:
    found = {}
    for variable, value in os.environ.items():
        if not variable.upper().startswith(ENV_PREFIX):
            continue
        if (name := variable.upper().removeprefix(ENV_PREFIX).lower()) in SETTINGS:
            found[name] = value
        # Only near misses: platforms add variables of their own, such as TURNGUARD_SERVICE_HOST.
        elif advice := nearest(name, SETTINGS, cutoff=0.8):
            meant = advice.split()[-1].upper()
            raise UserError(f"unknown setting {variable}; did you mean {ENV_PREFIX}{meant}")
    return {name: value for name, value in found.items() if value}


def _read_file(path: Path) -> dict[str, Any]:
    import tomllib

    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8; save it in that encoding") from error
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path} is not valid TOML: {error}") from error
    values, known = _underscored(table), [*SETTINGS, "tag"]
    for key in values:
        if key not in known:
            raise UserError(f"{path}: unknown setting {key}{nearest(key, known)}")
    if files := _read("rule_files", values.get("rule_files")):
        values["rule_files"] = [path.parent / file for file in files]
    return values
