"""The files that are known by name to hold credentials, or to be run by a shell, git, an editor or an agent."""

import posixpath
import re
from collections.abc import Sequence
from pathlib import Path, PurePath

from zagent_lsp.base.decoding import read_bytes
from zagent_lsp.base.errors import UserError

CREDENTIAL_NAMES = frozenset(
    ".netrc _netrc .pgpass .git-credentials .npmrc .pypirc .htpasswd .my.cnf .mylogin.cnf .s3cfg .boto .dockercfg "
    ".vault-token .terraformrc .dev.vars .secrets .authinfo .credentials.json credentials.json credentials.toml "
    "credentials.tfrc.json application_default_credentials.json kubeconfig rclone.conf secrets.json secrets.toml "
    "secrets.yaml secrets.yml .bash_history .zsh_history .psql_history .mysql_history "
    ".python_history .node_repl_history .envrc .flaskenv .sentryclirc .databrickscfg .claude.json "
    "local.settings.json fish_history logins.json".split()
)
CREDENTIAL_SUFFIXES = tuple(
    ".env .key .p12 .pfx .ppk .jks .keystore .kdbx .p8 .keytab .ovpn .tfstate .tfstate.backup".split()
)
CREDENTIAL_PATTERN = re.compile(
    r"\.env[._-].+|id_(rsa|dsa|ecdsa|ed25519)(?!.*\.pub$).*|(client_secret|service[-_]?account).*\.json|"
    r".*firebase-adminsdk.*\.json|"
    r"(?!.*(cert|chain|bundle|public|ca\b)).*\.pem|.*(key|private).*\.pem",
    re.DOTALL,
)
TEMPLATE = re.compile(r"(^|[._-])(example|sample|template|tmpl|dist)(\.env|\.json)?$|^\.env\.(example|sample)\.")
BACKUP_SUFFIX = re.compile(r"(~|#|\.(bak|backup|old|orig|save))+$")
SECRET_BY_PLACE = frozenset({"config", "environ"})
"""The names that `possible_credentials` misses: git's config, and a process's environment."""
PROCESS_ENVIRONMENT = re.compile(r"/proc/.+/environ")
CREDENTIAL_FOLDERS = tuple(
    ".ssh .aws .gnupg .kube .oci .password-store .config/gh .config/gcloud .config/doctl .config/sops "
    ".config/github-copilot .local/share/keyrings".split()
)
CREDENTIAL_PATHS = tuple(
    ".docker/config.json .gem/credentials .cargo/credentials .m2/settings.xml .gradle/gradle.properties "
    ".composer/auth.json .codex/auth.json .config/git/credentials .huggingface/token .cache/huggingface/token "
    ".gemini/oauth_creds.json .azure/accesstokens.json .azure/msal_token_cache.json "
    ".config/zagent/config.toml".split()
)
"""Folders and files whose own names say too little. They count at any depth."""
HOME_CREDENTIALS = (
    *CREDENTIAL_FOLDERS,
    *CREDENTIAL_PATHS,
    *sorted(name for name in CREDENTIAL_NAMES if name.startswith(".")),
    *".azure .docker .cargo/credentials.toml .terraform.d/credentials.tfrc.json .claude/.credentials.json".split(),
)
"""Where tools keep them in a home folder."""

AUTORUN_NAMES = frozenset(
    # Agents
    ".zagent .claude .agents .zcode .codex .cursor .gemini .windsurf .continue .mcp.json .claude.json "
    # git
    ".git .gitconfig .husky .githooks .pre-commit-config.yaml .pre-commit-config.yml "
    "lefthook.yml .lefthook.yml lefthook.yaml .lefthook.yaml lefthook-local.yml .lefthook-local.yml .lefthook "
    # Editors
    ".vscode .helix .zed .idea .devcontainer .devcontainer.json .nvim.lua .nvimrc .lazy.lua .exrc .vimrc .gvimrc .vim "
    "_vimrc .neoconf.json .vscode-server .emacs .emacs.d .spacemacs .doom.d .dir-locals.el .dir-locals-2.el "
    # Shells and login sessions
    ".envrc .profile .bashrc .bashrc.d .bash_profile .bash_login .bash_logout .bash_aliases .zshrc .zshenv .zprofile "
    ".zlogin .zlogout .oh-my-zsh .kshrc .cshrc .tcshrc .xprofile .xinitrc .xsession .tmux.conf .ripgreprc "
    ".login .zimrc .zpreztorc .p10k.zsh .pam_environment .wezterm.lua .direnv "
    # Debuggers and interactive interpreters
    ".gdbinit .lldbinit .pdbrc .irbrc .psqlrc".split()
)
AUTORUN_SUFFIX = ".code-workspace"
HOME_AUTORUN = (
    *(f".config/{name}" for name in "git fish zsh nushell powershell direnv nvim helix zed emacs Code".split()),
    *(f".config/{name}" for name in "bash mise tmux kitty wezterm doom VSCodium Cursor".split()),
    *".local/bin .local/share/applications .local/share/code-server .local/share/bash-completion".split(),
    *".config/autostart .config/systemd .config/environment.d .local/share/nvim Library/LaunchAgents".split(),
    *"Documents/PowerShell Documents/WindowsPowerShell AppData/Local/nvim AppData/Roaming/Code".split(),
    "Library/Application Support/Code",
)
"""Start-up settings in a home folder, besides `AUTORUN_NAMES`."""

_FOLDER_PARTS = tuple(f"/{folder}/" for folder in CREDENTIAL_FOLDERS)
_PATH_ENDINGS = tuple(f"/{path}" for path in CREDENTIAL_PATHS)
_CREDENTIAL_PARENT = re.compile(
    "|".join(re.escape(f"/{name}") for name in (*CREDENTIAL_FOLDERS, *map(posixpath.dirname, CREDENTIAL_PATHS)))
)
# A quick test for names between slashes. It has to pass all that `is_credential_name` accepts.
_PLAIN_NAMES = "|".join(name for name in CREDENTIAL_NAMES if not name.startswith("."))
_NAME_START = re.compile(rf"/(?:\.|#|id_|client_secret|service|{_PLAIN_NAMES})|firebase-adminsdk")
_NAME_END = re.compile(rf"\.(?:pem|{'|'.join(suffix[1:] for suffix in CREDENTIAL_SUFFIXES)})[/.~#]")

NPM_TOKEN = re.compile(rb"(_auth|_authToken|_password|key)\s*=(?!\s*\"?\$\{)|://[^/\s]*@|\x00", re.IGNORECASE)
GIT_TOKEN = re.compile(rb"://(?:[^/\s:@]*:[^/\s@]+|[^/\s@]{20,})@|^\s*extraheader\s*=", re.IGNORECASE | re.MULTILINE)
"""A password in a remote's address, a user name so long that it is a token, or a header as CI systems add it."""
MAX_SETTINGS_BYTES = 1 << 20


def is_credential_name(name: str) -> bool:
    """Templates such as `.env.example` do not count. Backups, such as `.netrc~`, do."""
    name = BACKUP_SUFFIX.sub("", name.lower().removeprefix("#"))
    known = name in CREDENTIAL_NAMES or name.endswith(CREDENTIAL_SUFFIXES) or CREDENTIAL_PATTERN.fullmatch(name)
    return bool(known) and not TEMPLATE.search(name)


def is_credential(path: PurePath) -> bool:
    if is_credential_name(path.name):
        return True
    text = path.as_posix().lower()
    in_folder = any(part in text for part in _FOLDER_PARTS) and not text.endswith(".pub")
    return (
        (in_folder and not TEMPLATE.search(path.name))
        or text.endswith(_PATH_ENDINGS)
        or bool(PROCESS_ENVIRONMENT.fullmatch(text))
    )


def possible_credentials(folder: str, names: Sequence[str]) -> Sequence[str]:
    """Those of a folder's names that `is_credential` could accept. Most folders take three searches in all."""
    if _CREDENTIAL_PARENT.search(folder.lower()):
        return names
    text = "/".join(["", *names, ""]).lower()
    return list(filter(is_credential_name, names)) if _NAME_START.search(text) or _NAME_END.search(text) else ()


def autorun_names(names: Sequence[str]) -> Sequence[str]:
    found = list(AUTORUN_NAMES.intersection(names))
    if AUTORUN_SUFFIX in "/".join(names):
        found += (name for name in names if name.endswith(AUTORUN_SUFFIX))
    return found


def holds_only_settings(path: Path) -> bool:
    """An `.npmrc` without a token. npm needs it, so the sandbox does not hide it."""
    if path.name != ".npmrc":
        return False
    try:
        return NPM_TOKEN.search(read_bytes(path, MAX_SETTINGS_BYTES)) is None
    except (OSError, UserError):
        return False


def is_git_config_with_token(path: Path) -> bool:
    if path.name != "config" or ".git" not in path.parts:
        return False
    try:
        return GIT_TOKEN.search(read_bytes(path, MAX_SETTINGS_BYTES)) is not None
    except (OSError, UserError):
        return False


def is_autorun(parts: Sequence[str]) -> bool:
    """Whether a path, given as its names, is or lies in something that another program runs by itself."""
    # Windows drops the dots and spaces at the end of a name.
    names = [part.lower().rstrip(". ") for part in parts]
    return not AUTORUN_NAMES.isdisjoint(names) or any(name.endswith(AUTORUN_SUFFIX) for name in names[-1:])
