"""The rules alone, without a session."""

from zagent_lsp.config.app_dirs import Places
from zagent_lsp.config.load import load_configuration
from zagent_lsp.permissions.grants import Grants
from zagent_lsp.permissions.policy import Gate


def make_gate(scratch, **rules):
    places = Places.of(scratch.env)
    configuration = load_configuration(scratch.root, places, scratch.env, {"permissions": rules})
    return Gate(
        configuration,
        cwd=scratch.root,
        roots=[scratch.root],
        places=places,
        grants=Grants(places, scratch.root),
        environ=scratch.env,
    )
