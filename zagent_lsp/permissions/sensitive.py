"""The files that are known by name to hold credentials, or to be run by a shell, git, an editor or an agent."""

import posixpath
import re
from collections.abc import Sequence
from pathlib import Path, PurePath

from zagent_lsp.config.text import read_bytes
from zagent_lsp.messages import UserError

CREDENTIAL_NAMES = frozenset(
    ".netrc _netrc .pgpass .git-credentials .npmrc .pypirc .htpasswd .my.cnf .mylogin.cnf .s3cfg .boto .dockercfg "
    ".vault-token .terraformrc .dev.vars .secrets .authinfo .credentials.json credentials.json credentials.toml "
    "credentials.tfrc.json application_default_credentials.json kubeconfig rclone.conf secrets.json secrets.toml "
    "secrets.yaml secrets.yml .bash_history .zsh_history .psql_history .mysql_history".split()
)
CREDENTIAL_SUFFIXES = tuple(".env .key .p12 .pfx .ppk .jks .keystore .kdbx .tfstate .tfstate.backup".split())
CREDENTIAL_PATTERN = re.compile(
    r"\.env\..+|id_(rsa|dsa|ecdsa|ed25519)(?!.*\.pub$).*|(client_secret|service[-_]?account).*\.json|"
    r"(?!.*(cert|chain|bundle|public|ca\b)).*\.pem|.*(key|private).*\.pem",
    re.DOTALL,
)
PATTERN_PREFIXES = (".env.", "id_", "client_secret", "service")
"""With the suffix `.pem`, a quick test for the names that `CREDENTIAL_PATTERN` can match."""
TEMPLATE = re.compile(r"(^|[._-])(example|sample|template|tmpl|dist)(\.env|\.json)?$|^\.env\.(example|sample)\.")
CREDENTIAL_FOLDERS = tuple(".ssh .aws .azure .gnupg .kube .password-store .config/gh .config/gcloud".split())
CREDENTIAL_PATHS = tuple(
    ".docker/config.json .gem/credentials .cargo/credentials .m2/settings.xml .gradle/gradle.properties "
    ".composer/auth.json .codex/auth.json .config/git/credentials .huggingface/token .cache/huggingface/token".split()
)
"""Folders and files whose own names say too little. They count at any depth."""
HOME_CREDENTIALS = (
    *CREDENTIAL_FOLDERS,
    *CREDENTIAL_PATHS,
    *sorted(name for name in CREDENTIAL_NAMES if name.startswith(".")),
    *".docker .cargo/credentials.toml .terraform.d/credentials.tfrc.json .claude/.credentials.json".split(),
)
"""Where tools keep them in a home folder."""

AUTORUN_NAMES = frozenset(
    # Agents
    ".zagent .claude .agents .zcode .codex .cursor .gemini .mcp.json "
    # git
    ".git .gitconfig .husky .githooks .pre-commit-config.yaml lefthook.yml .lefthook.yml "
    # Editors
    ".vscode .helix .zed .idea .devcontainer .devcontainer.json .nvim.lua .nvimrc .lazy.lua .exrc .vimrc .gvimrc .vim "
    ".emacs .emacs.d .dir-locals.el "
    # Shells and login sessions
    ".envrc .profile .bashrc .bashrc.d .bash_profile .bash_login .bash_logout .bash_aliases .zshrc .zshenv .zprofile "
    ".zlogin .zlogout .oh-my-zsh .kshrc .cshrc .tcshrc .xprofile .xinitrc .xsession .tmux.conf .ripgreprc".split()
)
AUTORUN_SUFFIX = ".code-workspace"
HOME_AUTORUN = (
    *(f".config/{name}" for name in "git fish zsh nushell powershell direnv nvim helix zed emacs Code".split()),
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
NPM_TOKEN = re.compile(rb"(_auth|_authToken|_password|key)\s*=(?!\s*\"?\$\{)|://[^/\s]*@|\x00", re.IGNORECASE)
MAX_NPMRC_BYTES = 1 << 16


def is_credential_name(name: str) -> bool:
    """Templates such as `.env.example` do not count. This runs for every file of a workspace, so it is kept quick."""
    name = name.lower()
    if name in CREDENTIAL_NAMES:
        return True
    by_pattern = (name.startswith(PATTERN_PREFIXES) or name.endswith(".pem")) and CREDENTIAL_PATTERN.fullmatch(name)
    return bool(by_pattern or name.endswith(CREDENTIAL_SUFFIXES)) and not TEMPLATE.search(name)


def is_credential(path: PurePath) -> bool:
    if is_credential_name(path.name):
        return True
    text = path.as_posix().lower()
    in_folder = any(part in text for part in _FOLDER_PARTS) and not text.endswith(".pub")
    return (in_folder and not TEMPLATE.search(path.name)) or text.endswith(_PATH_ENDINGS)


def may_hold_credentials(folder: str) -> bool:
    """Whether a file in it can be a credential although its own name does not say so."""
    return _CREDENTIAL_PARENT.search(folder.lower()) is not None


def holds_only_settings(path: Path) -> bool:
    """An `.npmrc` without a token. npm needs it, so the sandbox does not hide it."""
    if path.name != ".npmrc":
        return False
    try:
        return NPM_TOKEN.search(read_bytes(path, MAX_NPMRC_BYTES)) is None
    except (OSError, UserError):
        return False


def is_autorun(parts: Sequence[str]) -> bool:
    """Whether a path, given as its names, is or lies in something that another program runs by itself."""
    # Windows drops the dots and spaces at the end of a name.
    names = [part.lower().rstrip(". ") for part in parts]
    return not AUTORUN_NAMES.isdisjoint(names) or any(name.endswith(AUTORUN_SUFFIX) for name in names[-1:])
