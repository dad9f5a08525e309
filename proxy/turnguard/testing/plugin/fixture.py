"""Starts the mock for one test, and points the environment at it."""

from collections.abc import Iterator
from contextlib import contextmanager
from urllib.request import getproxies_environment

import pytest

from turnguard.base.errors import UserError
from turnguard.config.gateway import BASE_URL
from turnguard.testing.background import in_background
from turnguard.testing.mock.script import read_script
from turnguard.testing.mock.server import DUMMY_KEY, MockAPI
from turnguard.testing.plugin.options import settings_of


@contextmanager
def mock_for(request: pytest.FixtureRequest) -> Iterator[MockAPI]:
    marker = request.node.get_closest_marker("turnguard_mock")
    options = dict(marker.kwargs) if marker else {}
    try:
        if script := options.get("script"):
            options["script"] = read_script(request.path.parent / script)
        mock = MockAPI(settings_of(request.config), **options)
    except UserError as error:
        raise pytest.fail.Exception(f"turnguard: {error}", pytrace=False) from None
    with in_background(mock), pytest.MonkeyPatch.context() as patch:
        patch.setenv(BASE_URL, mock.url)
        patch.setenv("ANTHROPIC_API_KEY", DUMMY_KEY)
        patch.delenv("ANTHROPIC_AUTH_TOKEN", raising=False)
        if (proxies := getproxies_environment()) and proxies.get("no") != "*":
            patch.setenv("no_proxy", f"{proxies.get('no', 'localhost')},127.0.0.1")
        yield mock
