"""Keeps the audit trail in step with the policy: its changes, its retention and its export."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ecluse import settings
from ecluse.audit.export.sending import Exporters
from ecluse.audit.records import AuditError
from ecluse.audit.trail import AuditTrail
from ecluse.policy.loading.store import PolicyStore
from ecluse.policy.model import Policy

_POLL_SECONDS = 2

#: The program behind the call on the approver socket that is being served, as it names itself.
approver_program = ContextVar("approver_program", default="")

log = logging.getLogger(__name__)


def apply_retention(policy: Policy, trail: AuditTrail) -> None:
    try:
        days = settings.load(policy).audit_retention_days
    except settings.SettingsError as error:
        log.error("%s", error)
        days = 0
    # A policy that cannot be read may ask for more, and what is removed cannot be put back.
    try:
        trail.retain(0 if policy.broken or policy.stale else days, policy.exports)
    except AuditError as error:
        log.error("%s", error)


@contextmanager
def following_policy(policies: PolicyStore, trail: AuditTrail) -> Iterator[None]:
    """While the block lasts, a change takes effect even if no session is at work."""
    exporters, stop = Exporters(trail.path), threading.Event()
    applied: Policy | None = None

    def look() -> None:
        nonlocal applied
        if (policy := policies.policy()) is not applied:
            exporters.keep(policy.exports)
            try:
                trail.note(policy)
            except AuditError as error:
                log.error("%s", error)
            apply_retention(policy, trail)
            applied = policy

    def poll() -> None:
        while not stop.wait(_POLL_SECONDS):
            look()

    look()
    thread = threading.Thread(target=poll, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        exporters.close()
