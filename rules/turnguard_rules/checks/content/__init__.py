"""Rules that each message and block has a form that the API can read."""

from turnguard_rules.checks.content import (
    call_replayed,
    foreign_shape,
    image_too_large,
    media_invalid,
    prefill_malformed,
    stray_field,
    system_message_misplaced,
)

RULES = (
    foreign_shape.foreign_shape,
    stray_field.stray_field,
    call_replayed.call_replayed,
    system_message_misplaced.system_message_misplaced,
    prefill_malformed.prefill_malformed,
    media_invalid.media_invalid,
    image_too_large.image_too_large,
)
