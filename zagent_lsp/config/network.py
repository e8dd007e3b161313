"""Reads the offline switch and the proxy settings from environment variables."""

from collections.abc import Mapping
from urllib.parse import urlsplit


def is_offline(environ: Mapping[str, str]) -> bool:
    """No download and no probing: only the configured endpoints are contacted."""
    return environ.get("ZAGENT_OFFLINE", "").lower() not in ("", "0", "false")


def proxy_for(url: str, environ: Mapping[str, str]) -> str | None:
    parts = urlsplit(url)
    variables = {name.lower(): value for name, value in environ.items() if value}
    exempt = [entry.strip().lstrip("*.") for entry in variables.get("no_proxy", "").split(",") if entry.strip()]
    if any(
        not domain or f".{host}".endswith(f".{domain}") for domain in exempt for host in (parts.hostname, parts.netloc)
    ):
        return None
    proxy = variables.get(f"{parts.scheme}_proxy") or variables.get("all_proxy")
    return proxy and (proxy if "://" in proxy else f"http://{proxy}")
