"""Windows' exports and cloud services' sign-ins."""

import json
from zoneinfo import ZoneInfo

import pytest
from log_lines import BSD, ISO, SAID, SECONDS, read
from scanning import incidents, log

from secjev.packs.logons import read_logons
from secjev.packs.reading.tally import Tally
from secjev.packs.reading.times import Calendar

TEXT = (
    "An account failed to log on.\n\nSubject:\n\tAccount Name:\t\tDC1$\n\nAccount For Which Logon Failed:\n"
    "\tAccount Name:\t\tana\n\tAccount Domain:\t\t\n\nFailure Information:\n\tStatus:\t\t\t0xC000006D\n\n"
    "Network Information:\n\tWorkstation Name:\t\n\tSource Network Address:\t192.0.2.7\n\tSource Port:\t\t0\n"
)
GERMAN = TEXT.replace("Account Name", "Kontoname").replace("Source Network Address", "Quellnetzwerkadresse")
ENTRA = {"userPrincipalName": "ana", "ipAddress": "192.0.2.7"}
TRAIL = {"eventTime": ISO, "eventName": "ConsoleLogin", "sourceIPAddress": "192.0.2.7"}
TRAIL |= {"userIdentity": {"type": "IAMUser", "userName": "ana"}, "responseElements": {"ConsoleLogin": "Failure"}}
AUDIT = {"CreationTime": ISO[:-1], "Operation": "UserLoginFailed", "UserId": "ana", "ClientIP": "192.0.2.7"}
AUDIT_CELL = json.dumps(AUDIT).replace('"', '""')
OKTA = {"published": ISO, "eventType": "user.session.start", "outcome": {"result": "DENY"}}
OKTA |= {"actor": {"alternateId": "ana"}, "client": {"ipAddress": "192.0.2.7"}}
WINDOWS = {"system": {"eventID": "4625", "systemTime": ISO}, "eventdata": {"targetUserName": "ana"} | ENTRA}
LATER = "2026-11-01T00:00:00Z"
EXPORTS = {
    "Format-List *": f"Message     : {TEXT}Id          : 4625\nTimeCreated : {ISO}",
    "a list in colour, from a web page": f"\x1b[32;1mId\xa0: \x1b[0m4625\nTimeCreated : {ISO}\nMessage : {TEXT}",
    "Get-EventLog's list": f"Index : 1\nInstanceId : 4625\nMessage : {TEXT}ReplacementStrings : {{S-1-0-0, -...}}\n"
    f"TimeGenerated : {ISO}",
    "Splunk's WinEventLog": f"10/14/2026 09:12:03 AM\nLogName=Security\nEventCode=4625\nMessage={TEXT}",
    "Okta's denial": OKTA,
    "Okta in Filebeat": {"@timestamp": LATER, "event": {"original": json.dumps(OKTA)}},
    "CloudTrail in CloudWatch": {"timestamp": LATER, "message": json.dumps(TRAIL)},
    "Windows in Wazuh's archives": f"2026 Nov 01 00:00:00 (dc) any->EventChannel {json.dumps({'win': WINDOWS})}",
    "an application at Entra ID": {
        "time": ISO,
        "resultType": "7000215",
        "properties": {"servicePrincipalName": "ana", "ipAddress": "192.0.2.7"},
    },
    "wevtutil's text": f"Event[0]:\n  Log Name: Security\n  Date: {ISO}\n  Event ID: 4625\n  Description: \n{TEXT}",
    "Format-List": f"TimeCreated  : 10/14/2026 9:12:03 AM\nId           : 4625\nMessage      : {TEXT}",
    "Event Viewer in German": "Schlüsselwörter,Datum und Uhrzeit,Quelle,Ereignis-ID,Aufgabenkategorie\n"
    f'Überwachung gescheitert,14.10.2026 09:12:03,Security,4625,Anmelden,"{GERMAN}"',
    "joined lines": {"EventID": 4625, "EventTime": ISO, "Message": TEXT.replace("\n", "  ").replace("\t", " ")},
    "Get-EventLog": {
        "EventID": 4771,
        "TimeGenerated": ISO,
        "ReplacementStrings": ["ana", *"---", "0x18", "2", "192.0.2.7"],
    },
    "ConvertTo-Json's default depth": {
        "Id": 4625,
        "TimeCreated": ISO,
        "Properties": ["System.Diagnostics.Eventing.Reader.EventProperty"] * 21,
        "Message": TEXT,
    },
    "PowerShell's signed status": {
        "Id": 4776,
        "TimeCreated": f"/Date({SECONDS}000)/",
        "Properties": [{"Value": value} for value in ("PACKAGE", "ana", "192.0.2.7", -1073741718)],
    },
    "Wazuh": {
        "timestamp": "2027-01-01T00:00:00Z",
        "data": {
            "win": {
                "system": {"eventID": "4625", "systemTime": ISO},
                "eventdata": {"targetUserName": "ana", "ipAddress": "192.0.2.7"},
            }
        },
    },
    "OpenSSH's channel": {"EventID": 4, "TimeCreated": ISO, "EventData": {"process": "sshd", "payload": SAID}},
    "Entra's portal": "Date (UTC),User,Username,IP address,Status,Sign-in error code\n"
    f"{ISO},Ana,ana,192.0.2.7,Failure,50126",
    "Azure Monitor": {"records": [{"time": ISO, "resultType": "50126", "properties": ENTRA}]},
    "Sentinel": {"TimeGenerated": ISO, "ResultType": "50126", "Status": '{"errorCode":50126}', **ENTRA},
    "Microsoft 365": AUDIT,
    "its CSV": f'CreationDate,UserIds,Operations,AuditData\n10/14/2026 9:12:03 AM,ana,UserLoginFailed,"{AUDIT_CELL}"',
    "CloudTrail": {"Records": [TRAIL | {"eventName": "ListBuckets", "responseElements": None}, TRAIL]},
    "lookup-events": {"Events": [{"EventId": "x", "EventTime": ISO, "CloudTrailEvent": json.dumps(TRAIL)}]},
}


@pytest.mark.parametrize("content", EXPORTS.values(), ids=EXPORTS)
def test_exports(tmp_path, content):
    assert [(*logon[1:4], logon.success) for logon in read(tmp_path, content)] == [(SECONDS, "ana", "192.0.2.7", False)]


@pytest.mark.parametrize(
    ("sign", "severity"),
    [
        ({"category": "SignInLogs"}, "critical"),
        ({"authenticationProtocol": "ropc"}, "critical"),
        ({"clientAppUsed": "IMAP4"}, "critical"),
        ({"clientAppUsed": "Browser"}, "medium"),
    ],
)
def test_a_password_counts_also_in_a_sign_in_that_is_not_interactive(tmp_path, sign, severity):
    records = [{"time": SECONDS + n, "resultType": 50126 * (n < 8), "isInteractive": False} for n in range(9)]
    [incident] = incidents(log(tmp_path / "log", [json.dumps(each | ENTRA | sign) + "\n" for each in records]))
    assert incident.severity == severity


def test_what_okta_blocks_is_a_failure(tmp_path):
    threat = OKTA | {"eventType": "security.threat.detected"}
    assert [(logon.account, logon.source, logon.success) for logon in read(tmp_path, threat)] == [
        ("-", "192.0.2.7", False)
    ]


def test_a_cloud_record_leaves_the_zone_of_the_lines_around_it(tmp_path):
    path = log(tmp_path / "log", [f"Oct 14 09:12:03 gate okta[7]: {json.dumps(OKTA)}\n", BSD.replace("09:", "11:")])
    logons = read_logons(path, Tally(calendar=Calendar(ZoneInfo("Europe/Berlin"), 2026)))
    assert [logon.time for logon in logons] == [SECONDS, SECONDS]
