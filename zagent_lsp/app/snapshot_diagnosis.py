"""What `doctor` says of the snapshots that undo and review are based on."""

import anyio.to_thread

from zagent_lsp.api.results import Finding
from zagent_lsp.app.services import Services


async def diagnose_snapshots(services: Services) -> list[Finding]:
    expiry = services.expiry()
    size, old_size = await anyio.to_thread.run_sync(expiry.sizes)
    limits = f"at most {expiry.limits.max_mb:,g} MB; each is kept for {expiry.limits.keep_days:g} days"
    findings = [Finding("snapshots", f"{_megabytes(size)} of {limits}")]
    if old_size:
        text = f"{_megabytes(old_size)} more are from an earlier version, and never expire"
        hint = "`zagent-lsp sessions delete ID` removes a session with its snapshots."
        findings.append(Finding("snapshots", text, "note", hint))
    return findings


def _megabytes(size: int) -> str:
    return f"{size / (1 << 20):,.1f} MB"
