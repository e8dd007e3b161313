"""Trust for a skill's `allowed-tools`, which are allow rules. The user's own skills need none."""

import hashlib
import json
from pathlib import Path

from zagent_lsp.config import trust
from zagent_lsp.config.app_dirs import AppDirs
from zagent_lsp.config.layer import Layer
from zagent_lsp.config.scripts import fingerprints
from zagent_lsp.config.settings import RuleSetting, TrustRequest
from zagent_lsp.skills.expansion import expand_rules
from zagent_lsp.skills.formats import Skill


def missing_trust(skill: Skill, root: Path, dirs: AppDirs) -> TrustRequest | None:
    """None if its rules may apply. It blocks.

    The digest is stored, so its recipe is fixed: the skill's path, its rules and the scripts that they name.
    """
    if not skill.approved or skill.owner == "user":
        return None
    owner = root if skill.owner == "project" else dirs.claude
    rules = expand_rules(skill.approved, skill.folders(root))
    layer = Layer(str(skill.path), owner, rules=[RuleSetting("allow", ", ".join(rules), str(skill.path), root)])
    for rule in rules:
        if skill.owner == "project" and rule.startswith("Bash("):
            fingerprints(root, [rule.removeprefix("Bash(").removesuffix(")").removesuffix(":*")], layer.scripts)
    place = (skill.path.relative_to(owner) if skill.path.is_relative_to(owner) else skill.path).as_posix()
    content = ["skill", place, skill.approved, layer.scripts]
    digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
    if trust.is_trusted(dirs, owner, digest):
        return None
    items = tuple(f"the skill {skill.name} {item}" for item in trust.describe(layer))
    return TrustRequest(root, ((owner, digest),), items, names_model=False)
