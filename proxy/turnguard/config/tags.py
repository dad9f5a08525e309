"""What a tag may change. A client chooses its own tag, so no tag may loosen a guard on secrets."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Self

from turnguard.base.errors import UserError
from turnguard_rules import Finding
from turnguard_rules.checks.request.secret_in_request import secret_in_request
from turnguard_rules.policy import Policy, RuleAction

TAG_SETTINGS = ("mode", "strict", "block_status", "unsafe_fixes", "rule")

_SECRET = Finding(secret_in_request.id, secret_in_request.severity, (), "", "")


@dataclass(frozen=True, slots=True)
class TagPolicy(Policy):
    """Refuses a secret whenever the general policy would, whatever the tag's mode and strict."""

    general: Policy = field(default_factory=Policy)

    @classmethod
    def of(cls, own: Policy, general: Policy) -> Self:
        return cls(**{f.name: getattr(own, f.name) for f in fields(own)}, general=general)

    def blocks(self, finding: Finding) -> bool:
        is_guarded = finding.rule == _SECRET.rule and self.general.blocks(finding)
        return is_guarded or Policy.blocks(self, finding)

    @property
    def may_intervene(self) -> bool:
        return self.general.blocks(_SECRET) or super(TagPolicy, self).may_intervene


def refuse_looser_secrets(tag: str, rules: Mapping[str, RuleAction], general: Policy) -> None:
    action = rules.get(_SECRET.rule)
    stops_searching = action == "off" and general.runs(_SECRET.rule)
    if stops_searching or (action == "log" and general.blocks_secrets):
        raise UserError(
            f"bad setting tag.{tag}.rule: {_SECRET.rule} cannot be {action} for one tag, because "
            "any client can send that tag. For a value that is no secret, use secret_allowlist"
        )
