"""Decides which cloud clients a run points at the proxy, and the base URL that each needs.

The proxy has one upstream. A client that is sent there with another service's credential would leak
it and fail, so a client is redirected only if the upstream is its own endpoint.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from yarl import URL

from turnguard.base.hosts import is_loopback
from turnguard.config.gateway import BASE_URL


@dataclass(frozen=True, slots=True)
class Cloud:
    name: str
    variable: str
    hosts: str
    """A pattern for the cloud's own host names."""
    path: str = ""
    """The path that the cloud's client expects at the end of a base URL."""
    indicators: tuple[str, ...] = ()
    """Further variables which show that the cloud's client is in use."""
    excludes: tuple[str, ...] = ()
    """Variables that the cloud's client refuses together with a base URL."""


_BEDROCK = r"bedrock-runtime(-fips)?\..*(amazonaws\.com(\.cn)?|api\.aws)"
CLOUDS = (
    Cloud(
        "Bedrock",
        "ANTHROPIC_BEDROCK_BASE_URL",
        _BEDROCK,
        indicators=("CLAUDE_CODE_USE_BEDROCK", "AWS_BEARER_TOKEN_BEDROCK"),
    ),
    Cloud("Bedrock through an AWS SDK", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME", _BEDROCK),
    Cloud(
        "Bedrock Mantle",
        "ANTHROPIC_BEDROCK_MANTLE_BASE_URL",
        r"bedrock-mantle\..*(amazonaws\.com|api\.aws)",
        "/anthropic",
        indicators=("CLAUDE_CODE_USE_MANTLE",),
    ),
    Cloud(
        "Claude Platform on AWS",
        "ANTHROPIC_AWS_BASE_URL",
        r"aws-external-anthropic\..*(amazonaws\.com|api\.aws)",
        indicators=("CLAUDE_CODE_USE_ANTHROPIC_AWS", "ANTHROPIC_AWS_WORKSPACE_ID"),
    ),
    Cloud(
        "Vertex",
        "ANTHROPIC_VERTEX_BASE_URL",
        r"([\w-]+-)?aiplatform\.(.*\.)?googleapis\.com",
        "/v1",
        indicators=("CLAUDE_CODE_USE_VERTEX", "ANTHROPIC_VERTEX_PROJECT_ID", "CLOUD_ML_REGION"),
    ),
    Cloud(
        "Claude Platform on Google Cloud",
        "ANTHROPIC_GOOGLE_CLOUD_BASE_URL",
        r"claude\.googleapis\.com",
        "/v1/projects/{project}/locations/{location}/workspaces/{workspace}/invoke",
        indicators=(
            "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD",
            "ANTHROPIC_GOOGLE_CLOUD_WORKSPACE_ID",
        ),
    ),
    Cloud(
        "Foundry",
        "ANTHROPIC_FOUNDRY_BASE_URL",
        r".*\.azure\.com",
        "/anthropic",
        indicators=("CLAUDE_CODE_USE_FOUNDRY", "ANTHROPIC_FOUNDRY_API_KEY"),
        excludes=("ANTHROPIC_FOUNDRY_RESOURCE",),
    ),
    # This is not a cloud, but LangChain reads the variable before ANTHROPIC_BASE_URL.
    Cloud("LangChain's base URL", "ANTHROPIC_API_URL", hosts=""),
)

_OFF = ("", "0", "false", "no", "off")


def base_paths(upstream: str, environment: Mapping[str, str]) -> dict[Cloud, str]:
    """Returns the path to add to the proxy's URL, for each cloud that the upstream serves."""
    url = URL(upstream)
    paths = {cloud: _base_path(cloud, url, environment) for cloud in CLOUDS}
    return {cloud: path for cloud, path in paths.items() if path is not None}


def bypassing(upstream: str, environment: Mapping[str, str]) -> dict[str, str]:
    """Returns the clouds that seem to bypass the proxy, each with the variable that shows it."""
    served = base_paths(upstream, environment)
    found: dict[str, str] = {}
    for cloud in (cloud for cloud in CLOUDS if cloud not in served):
        for name in (cloud.variable, *cloud.excludes, *cloud.indicators):
            if environment.get(name, "").strip().lower() not in _OFF:
                found.setdefault(cloud.name, name)
    return found


def _base_path(cloud: Cloud, upstream: URL, environment: Mapping[str, str]) -> str | None:
    prefix, own = upstream.raw_path.rstrip("/"), environment.get(cloud.variable, "").strip()
    if (rest := _path_after(upstream, own)) is not None:
        return rest
    # A fake API on loopback can serve any cloud's client, unless that client has another endpoint
    # set. A gateway that the environment names for the Anthropic API is not a fake.
    is_gateway = _path_after(upstream, environment.get(BASE_URL, "")) is not None
    is_fake = is_loopback(upstream.host) and not is_gateway
    if re.fullmatch(cloud.hosts, upstream.host or "") or (is_fake and not own):
        path = _fill_path(cloud.path, environment)
        is_in_upstream = f"{path}/" in f"{prefix}/" or prefix.endswith("/invoke")
        return "" if is_in_upstream else path
    return None


def _path_after(upstream: URL, base_url: str) -> str | None:
    """Returns the base URL's path after the upstream's, or None if the URL leads elsewhere."""
    try:
        url = URL(base_url)
        is_there = (url.host, url.port) == (upstream.host, upstream.port)
    except ValueError:
        return None
    path, prefix = url.raw_path.rstrip("/"), upstream.raw_path.rstrip("/")
    return path.removeprefix(prefix) if is_there and f"{path}/".startswith(f"{prefix}/") else None


def _fill_path(path: str, environment: Mapping[str, str]) -> str:
    """Fills in Google Cloud's path. If a variable is missing, the upstream must hold the path."""
    get = environment.get
    names = {
        "project": get("ANTHROPIC_GOOGLE_CLOUD_PROJECT") or get("GOOGLE_CLOUD_PROJECT"),
        "location": get("ANTHROPIC_GOOGLE_CLOUD_LOCATION") or "global",
        "workspace": get("ANTHROPIC_GOOGLE_CLOUD_WORKSPACE_ID"),
    }
    return path.format(**names) if all(names.values()) or "{" not in path else ""
