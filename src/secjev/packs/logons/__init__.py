"""Logons: failure bursts, and what a triage policy says to do."""

from secjev.packs.logons.event import Logon
from secjev.packs.logons.history import TRIAGE, Context, History, Thresholds, contexts
from secjev.packs.logons.layouts import LAYOUTS
from secjev.packs.logons.reader import read_logons
from secjev.packs.pack import Pack, read_wordings

__all__ = [
    "LAYOUTS", "PACK", "POLICY_WORDINGS", "TASKS", "TRIAGE",
    "Context", "History", "Logon", "Thresholds", "contexts", "read_logons",
]  # fmt: skip

TASKS, _wordings = read_wordings(__name__)
POLICY_WORDINGS: list[dict[str, str]] = _wordings["policies"]

_DEFAULTS = Thresholds()._asdict()
_LOGONS = [Logon(1, time, "ana", "pc7", "mail", time in (0, 420)) for time in (0, 380, 388, 395, 401, 409, 420)]
_EXAMPLE = list(contexts(_LOGONS))[-1].history(Thresholds().window)

PACK = Pack(
    name="logons",
    summary="Bursts of failed logons, and the triage action under a stated policy",
    tasks=TASKS,
    questions={
        "failure_burst": TASKS["failure_burst"].question(description=None, **_DEFAULTS),
        "triage": TASKS["triage"].question(description=None, policy=TRIAGE.text(POLICY_WORDINGS[0], **_DEFAULTS)),
    },
    states={name: layout(_EXAMPLE) for name, layout in LAYOUTS.items()},
    formats=(
        "sshd, Dropbear, PAM, Postfix, Dovecot, Exim and vsftpd, in syslog, the journal or a shipper's JSON",
        "Windows events 4624, 4625, 4768, 4771 and 4776 as .evtx, XML, JSON, CSV or text",
        "Entra ID, Microsoft 365, Okta and CloudTrail sign-ins",
        "LANL auth.txt",
    ),
)
