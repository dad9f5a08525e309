"""Converts pytest's flags to turnguard's settings."""

import pytest

from turnguard.base.errors import UserError
from turnguard.config.settings import Settings, load_settings
from turnguard.pipeline.custom.loading import load_custom_rules


def settings_of(config: pytest.Config) -> Settings:
    """Reads each setting from its flag, or else from TURNGUARD_<NAME>, or else the TOML file."""
    flags = {
        name: config.getoption(f"turnguard_{name}") for name in ("strict", "rule", "rule_files")
    }
    try:
        settings = load_settings({name: value for name, value in flags.items() if value})
        settings.redactor(b"")
        load_custom_rules(settings)
    except UserError as error:
        raise pytest.UsageError(f"turnguard: {error}") from None
    return settings.in_block_mode()
