"""Phrases that the rules about a broken response share."""

from turnguard_rules.model.message import Block
from turnguard_rules.model.shape import shown

REPORT_IT = "Report it to whoever runs the gateway or server that answered."
RETRY = f"Discard the reply, run none of its calls, and send the request again. {REPORT_IT}"


def named(block: Block) -> str:
    return f"the call to {block.label}" if block.is_call else f"a {shown(block.type)} block"
