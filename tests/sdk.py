"""What differs between the versions of the SDK that the tests run on."""

from importlib import import_module

import anthropic
import pytest

IS_OLD = tuple(map(int, anthropic.__version__.split(".")[:2])) < (2, 10)
needs_new_sdk = pytest.mark.skipif(IS_OLD, reason="needs anthropic 2.10")

[_client] = [kind for kind in anthropic.DefaultHttpxClient.__mro__ if kind.__name__ == "Client"]
httpx = import_module(_client.__module__.partition(".")[0])
"""The HTTP library under the SDK: httpx, or httpx2."""
