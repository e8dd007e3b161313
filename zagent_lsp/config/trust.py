"""Records which settings the user has trusted. A record is a digest, and is kept outside the project."""

import hashlib
import json
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from zagent_lsp.base.storage import read_list, update_list
from zagent_lsp.config.app_dirs import AppDirs
from zagent_lsp.config.identity import identity_of, records_of, storage_key
from zagent_lsp.config.layer import Layer
from zagent_lsp.config.settings import TrustRequest

MAX_DIGESTS = 500
"""Each plugin and skill takes one, and going back and forth between branches and worktrees must not ask again."""
SECRET_NAME = re.compile(r"key|token|secret|password|auth", re.IGNORECASE)
SECRET_VALUE = re.compile(r"(Bearer |Basic )?[\w+=-][\w.+/=-]*")
"""Only what looks like a key is hidden, so that a command or a path cannot hide under such a name."""


def trust_file(dirs: AppDirs, owner: Path) -> Path:
    return dirs.data / "trust" / f"{storage_key(owner)}.json"


def is_trusted(dirs: AppDirs, owner: Path, digest: str) -> bool:
    return digest in read_list(trust_file(dirs, owner), "digests") or digest in trusted_digests(dirs, owner)


def trusted_digests(dirs: AppDirs, owner: Path) -> set[str]:
    """The digests that are stored under any of the owner's names."""
    return {digest for path in records_of(dirs.data / "trust", owner) for digest in read_list(path, "digests")}


def grant(dirs: AppDirs, request: TrustRequest) -> None:
    for owner, digest in request.digests:
        _add(trust_file(dirs, owner), digest, identity_of(owner))


def revoke(dirs: AppDirs, owner: Path) -> None:
    """Ends trust under all of the owner's names. Open windows watch only its present file, so that is written too."""
    if stored := [path for path in records_of(dirs.data / "trust", owner) if path.exists()]:
        for path in stored:
            update_list(path, "digests", lambda _: [])
        update_list(trust_file(dirs, owner), "digests", lambda _: [], folder=str(identity_of(owner)))


def _add(path: Path, digest: str, owner: Path) -> None:
    update_list(path, "digests", lambda old: [*dict.fromkeys([*old, digest])][-MAX_DIGESTS:], folder=str(owner))


def digest_of(layers: Sequence[Layer]) -> str:
    """Stored, so its recipe is fixed. Comments, spacing, and ask and deny rules do not move it."""
    content = [
        [
            sorted([list(path), value] for path, value in layer.values.items()),
            [rule.text for rule in layer.rules],
            [[h.event, h.matcher, h.command, h.args, h.timeout, h.background, h.condition] for h in layer.hooks],
            [[s.name, s.transport, s.command, s.args, s.env, s.url, s.headers] for s in layer.servers],
            *([layer.scripts] if layer.scripts else []),
            *([s.name, s.oauth.issuer, s.oauth.client_secret] for s in layer.servers if s.oauth.client_secret),
            *([layer.switches] if layer.switches else []),
            *(h.plugin_env for h in layer.hooks if h.plugin_env),
            *(s.plugin_env for s in layer.servers if s.plugin_env),
        ]
        for layer in layers
    ]
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def describe(layer: Layer) -> list[str]:
    """One line for each thing, whole, and with nothing in it that could hide or fake another."""
    items = [f"{hook.event} hook runs: {hook.command} {shlex.join(hook.args or ())}".strip() for hook in layer.hooks]
    for server in layer.servers:
        variables = [f"{name}={_shown(name, value)}" for name, value in (server.env | server.headers).items()]
        command = shlex.join([server.command, *server.args])
        does = f"runs: {command}" if server.transport == "stdio" else f"connects to: {server.url}"
        if secret := server.oauth.client_secret:
            variables.append(f"a client secret for {server.oauth.issuer}: {_shown('secret', secret)}")
        items.append(f"MCP server {server.name} {does}" + (f" (with {', '.join(variables)})" if variables else ""))
    items += (f"runs the script {name}, as it is now" for name in layer.scripts)
    items += (f"allows: {rule.text}" for rule in layer.rules)
    items += (f"sets {'.'.join(path)} = {_shown(path[-1], value)}" for path, value in layer.values.items())
    items += (f"sets {key} = {json.dumps(state)}" for key, state in layer.switches.items())
    where = Path(layer.source)
    source = where.relative_to(layer.base).as_posix() if where.is_relative_to(layer.base) else layer.source
    return [f"{''.join(c if c.isprintable() else repr(c)[1:-1] for c in item)} [{source}]" for item in items]


def _shown(name: str, value: object) -> str:
    secret = (
        SECRET_NAME.search(name) and isinstance(value, str) and SECRET_VALUE.fullmatch(value) and name != "api_key_env"
    )
    return "(hidden)" if secret else json.dumps(value, ensure_ascii=False)
