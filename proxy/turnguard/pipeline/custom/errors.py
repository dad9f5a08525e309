from turnguard.base.errors import UserError


class CustomRuleError(UserError):
    """A custom rule was skipped. The text quotes nothing from the request, so it may be logged."""

    def __init__(self, rule: str, reason: str) -> None:
        super().__init__(f"the rule {rule} {reason}")
        self.reason = reason
