"""Sign-ins at Entra ID, Microsoft 365, Okta and AWS, and logons in Elastic's schema."""

from datetime import UTC
from functools import partial
from typing import Any

from pydantic_core import from_json

from secjev.packs.logons.event import AUTOMATIC, KEY, PASSWORD, VALIDATION, Logon
from secjev.packs.reading.cells import count, name, required, text
from secjev.packs.reading.envelopes import shipped
from secjev.packs.reading.formats import Format
from secjev.packs.reading.message import Message
from secjev.packs.reading.tally import Tally

# Entra ID's error codes: a wrong password, an unknown account, a lockout, a disabled account, a failed second factor,
# an application's wrong secret.
_ENTRA_FAILURES = frozenset({50126, 50056, 50064, 50034, 50053, 50057, 500121, 7000215})
_ENTRA_WRONG_PASSWORD, _ENTRA_UNKNOWN_ACCOUNT = 50126, 50034
# These come only after the right password: a second factor is due, the password has expired, a policy blocks access.
_ENTRA_PASSED = frozenset({0, 50074, 50076, 50079, 50072, 50158, 50055, 50140, 53000, 53001, 53003})
_ENTRA_STATUSES = {"success": 0, "failure": _ENTRA_WRONG_PASSWORD, "interrupted": -1}  # in an export without codes
# A sign-in with one of these sent a password, whatever `isInteractive` says: its log, its protocol, or an old client.
_ENTRA_WITH_PASSWORD = frozenset(
    {"signinlogs", "ropc", "imap", "imap4", "pop", "pop3", "smtp", "authenticated smtp", "other clients"}
)
_ENTRA_SIGNS = "isInteractive", "category", "authenticationProtocol", "clientAppUsed Client_app"
_OKTA_LOGONS = (
    "user.session.start", "user.authentication.verify", "user.authentication.auth_via_ad_agent",
    "user.authentication.auth_via_ldap_agent", "user.authentication.auth_via_radius",
    "user.authentication.auth_via_richclient", "user.authentication.auth_via_mfa", "security.threat.detected",
)  # fmt: skip
_AWS_HIDDEN = "HIDDEN_DUE_TO_SECURITY_REASONS"  # in place of an account that doesn't exist
_OUTCOMES = {"success": True, "failure": False}


def _nested(cell: Any, key: str) -> Any:
    """A table holds an object as JSON in one cell."""
    if type(cell) is str and cell.startswith("{"):
        return {own.lower(): value for own, value in from_json(cell).items()}.get(key.lower())
    return cell


def _entra(tally: Tally, line: int, time: Any, account: Any, source: Any, app: Any, *cells: Any) -> Logon | None:
    code, status, interactive, *signs = cells
    tally.complete = True
    code = _nested(status if text(code) is None else code, "errorCode")
    number = required(count(_ENTRA_STATUSES.get(name(code).lower(), code)), "the error code")
    if number not in _ENTRA_FAILURES and number not in _ENTRA_PASSED:
        return None
    is_renewal = name(interactive).lower() == "false" and not any(
        name(s).lower() in _ENTRA_WITH_PASSWORD for s in signs
    )
    method = AUTOMATIC if is_renewal and number == 0 else PASSWORD
    seconds, weight = _utc(tally, time), 1 + (number == _ENTRA_UNKNOWN_ACCOUNT)
    places = name(account).lower(), name(source), text(app) or "Entra ID"
    return Logon(line, seconds, *places, number in _ENTRA_PASSED, method=method, weight=weight)


def _microsoft_365(tally: Tally, line: int, time: Any, operation: Any, account: Any, *cells: Any) -> Logon | None:
    source, code, data = cells
    tally.complete = True
    if (success := {"userloggedin": True, "userloginfailed": False}.get(name(operation).lower())) is None:
        return None
    if data:
        time, source, code = (_nested(data, key) for key in ("CreationTime", "ClientIP", "ErrorNumber"))
    code = code if count(code) else 0 if success else _ENTRA_WRONG_PASSWORD
    return _entra(tally, line, time, account, source, "Microsoft 365", code, None, None)


def _okta(tally: Tally, line: int, time: Any, kind: Any, account: Any, source: Any, result: Any) -> Logon | None:
    tally.complete = True
    kind, result, account = (name(cell).lower() for cell in (kind, result, account))
    if kind not in _OKTA_LOGONS or (success := False if result == "deny" else _OUTCOMES.get(result)) is None:
        return None
    if kind == _OKTA_LOGONS[-1]:  # ThreatInsight, whose actor is the address that it stopped
        return None if success else Logon(line, _utc(tally, time), "-", name(source), "Okta", False)
    # One sign-in can write a step of its own beside the session's start.
    step = "LogOn" if kind == _OKTA_LOGONS[0] else VALIDATION
    return Logon(line, _utc(tally, time), account, name(source), "Okta", success, step)


def _cloudtrail(tally: Tally, line: int, time: Any, event: Any, source: Any, *cells: Any) -> Logon | None:
    user, kind, arn, result, tenant = cells
    tally.complete = True
    if name(event).lower() not in ("consolelogin", "credentialverification"):
        return None
    if (success := _OUTCOMES.get(name(result).lower())) is None:
        raise ValueError("the sign-in's result is missing, as in the event history's CSV: download it as JSON")
    kind, user = name(kind).lower(), text(user) or name(arn).rpartition("/")[2]
    account = "root" if kind == "root" else "-" if user == _AWS_HIDDEN else user
    method = AUTOMATIC if kind in ("assumedrole", "federateduser") else PASSWORD
    places = account, name(source), f"AWS {text(tenant) or ''}".strip()
    return Logon(line, _utc(tally, time), *places, success, method=method, weight=1 + (user == _AWS_HIDDEN))


def _looked_up(tally: Tally, line: int, event: Any, _: Any) -> Logon | None:
    """`aws cloudtrail lookup-events` gives each event as a text."""
    fields = dict(from_json(event))
    identity, details = (dict(fields.get(key) or {}) for key in ("userIdentity", "responseElements"))
    result = details.get("ConsoleLogin") or dict(fields.get("serviceEventDetails") or {}).get("CredentialVerification")
    start = map(fields.get, ("eventTime", "eventName", "sourceIPAddress"))
    who = map(identity.get, ("userName", "type", "arn"))
    return _cloudtrail(tally, line, *start, *who, result, fields.get("recipientAccountId"))


def _utc(tally: Tally, time: Any) -> float:
    """These services write UTC, also where they don't say so."""
    calendar = tally.calendar
    zone, calendar.zone = calendar.zone, UTC
    try:
        return calendar.seconds(time)
    finally:
        calendar.zone = zone  # of the syslog lines around it


def _filebeat_ssh(tally: Tally, line: int, time: Any, event: Any, method: Any, *cells: Any) -> Message | None:
    """Filebeat's system module takes sshd's message apart, so it is put together again."""
    account, source, port, host, pid = map(name, cells)
    start = "Invalid user" if name(event).lower() == "invalid" else f"{event} {name(method)} for"
    said = f"{start} {account} from {source} port {port if port.isdecimal() else 0}"
    return shipped(tally, True, line, said, time, host, "sshd", pid)


def _elastic(tally: Tally, line: int, time: Any, category: Any, outcome: Any, *cells: Any) -> Logon | None:
    account, source, host, method = map(name, cells)
    tally.vague = not tally.complete
    if "authentication" not in str(category).lower() or (success := _OUTCOMES.get(name(outcome).lower())) is None:
        return None
    how = KEY if method == "publickey" else PASSWORD
    return Logon(line, tally.calendar.seconds(time), account, source, host, success, method=how)


def _format(title: str, make: Any, tally: Tally, *spellings: str) -> Format[Any]:
    return Format(title, {spelling: spelling for spelling in spellings}, partial(make, tally))


def cloud_formats(tally: Tally) -> list[Format[Any]]:
    return [
        _format(
            "CloudTrail", _cloudtrail, tally, "*eventTime", "*eventName", "*sourceIPAddress", "userIdentity.userName",
            "userIdentity.type", "userIdentity.arn",
            "responseElements.ConsoleLogin serviceEventDetails.CredentialVerification",
            "recipientAccountId userIdentity.accountId",
        ),
        _format("CloudTrail's looked-up events", _looked_up, tally, "*CloudTrailEvent", "EventName"),
        _format(
            "Entra ID's sign-ins", _entra, tally, "*createdDateTime Date_(UTC) TimeGenerated time",
            "*userPrincipalName Username", "*ipAddress callerIpAddress", "appDisplayName Application",
            "*status.errorCode Sign-in_error_code ResultType", "status", *_ENTRA_SIGNS,
        ),
        _format(
            "Entra ID's sign-ins as a table", _entra, tally, "*createdDateTime", "*userPrincipalName", "*ipAddress",
            "appDisplayName", "errorCode", "*status", *_ENTRA_SIGNS,
        ),
        _format(
            "Entra ID's sign-ins of applications", _entra, tally, "*createdDateTime TimeGenerated time",
            "*servicePrincipalName", "ipAddress callerIpAddress", "resourceDisplayName", "*status.errorCode ResultType",
            "status", "isInteractive",
        ),
        _format(
            "Microsoft 365's audit log", _microsoft_365, tally, "*CreationTime CreationDate", "*Operation Operations",
            "*UserId UserIds", "ClientIP ActorIpAddress", "ErrorNumber", "AuditData",
        ),
        _format(
            "Okta's system log", _okta, tally, "*published timestamp", "*eventType", "*actor.alternateId",
            "client.ipAddress client.ip", "outcome.result",
        ),
    ]  # fmt: skip


def elastic_formats(tally: Tally) -> tuple[Format[Any], ...]:
    """Filebeat's sshd events, and other records that have lost their message."""
    host = "auth.hostname host.hostname host.name"
    return (
        _format(
            "Filebeat's sshd events", _filebeat_ssh, tally, "*@timestamp", "*auth.ssh.event", "auth.ssh.method",
            "user.name auth.user", "*source.ip source.address ssh.ip", "source.port ssh.port", host,
            "process.pid auth.pid",
        ),
        _format(
            "logons in Elastic's schema", _elastic, tally, "*@timestamp", "*event.category", "*event.outcome",
            "user.name", "source.ip source.address", host, "ssh.method",
        ),
        _format(
            "the rest of Filebeat's auth.log", lambda *_: None, tally, "*@timestamp",
            "*auth.sudo.command auth.useradd.home auth.groupadd.name auth.ssh.dropped_ip",
        ),
    )  # fmt: skip
