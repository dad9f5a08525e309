"""Loads the rule files that the settings name, and no others."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from turnguard.base.errors import UserError
from turnguard.config.settings import Settings, nearest
from turnguard.pipeline.custom.pages import CUSTOM_PAGES

if TYPE_CHECKING:
    from turnguard.pipeline.custom.running import CustomRules


def load_custom_rules(settings: Settings) -> "CustomRules | None":
    """Raises UserError if a file cannot be loaded, or the settings name a rule that none has."""
    files = dict.fromkeys(file.resolve() for file in settings.rule_files)
    sources = tuple((str(file), _source(file)) for file in files)
    rules = _started(sources, settings.rule_timeout) if sources else None
    pages = {page.id: page for page in rules.pages} if rules else {}
    for table in (settings.rule, *(tag.get("rule", {}) for tag in settings.tag.values())):
        for id in table:
            if "/" in id and id not in pages:
                advice = nearest(id, pages) if pages else "; name its file with --rule-file"
                raise UserError(f"bad setting rule: there is no rule {id}{advice}")
    CUSTOM_PAGES.update(pages)
    return rules


def _source(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise UserError(f"cannot read the rule file {file}: {error.strerror}") from error


# `check` makes a pipeline for each file and the plugin one for each test. They share the workers.
@lru_cache(maxsize=4)
def _started(sources: tuple[tuple[str, bytes], ...], timeout: float) -> "CustomRules":
    # Here, since most runs have no rule file, and `check` must start quickly.
    from turnguard.pipeline.custom.running import CustomRules

    return CustomRules(sources, timeout)
