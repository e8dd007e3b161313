"""The rules alone, without a session."""

from zagent_lsp.config.app_dirs import AppDirs
from zagent_lsp.config.load import load_configuration
from zagent_lsp.permissions.grants import Grants
from zagent_lsp.permissions.policy import PermissionPolicy


def make_policy(scratch, **rules):
    dirs = AppDirs.of(scratch.env)
    configuration = load_configuration(scratch.root, dirs, scratch.env, {"permissions": rules})
    return PermissionPolicy(
        configuration,
        cwd=scratch.root,
        roots=[scratch.root],
        dirs=dirs,
        grants=Grants(dirs, scratch.root),
        environ=scratch.env,
    )
