import anthropic
import pytest

from turnguard.middleware import Guard


def test_guard_names_the_version_that_it_needs(monkeypatch):
    monkeypatch.setattr(anthropic, "__version__", "0.49.0")

    with pytest.raises(ImportError, match=r"Guard needs anthropic 2\.10 or later, not 0\.49"):
        Guard()
