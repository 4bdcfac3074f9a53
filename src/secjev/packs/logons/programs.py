"""What programs write about logons. To add a program, declare its messages here.

An account's name is the attacker's text, so each pattern finds the source where such a name can't forge it.
"""

from dataclasses import dataclass
from typing import Literal

from secjev.packs.logons.event import KEY, PASSWORD, UNSTATED

# `accepted` and `failed` are the attempt itself. A `hint` counts only if its connection never logs the attempt.
Role = Literal["accepted", "failed", "hint", "noise"]


@dataclass(frozen=True)
class Rule:
    """`pattern` matches from the start of a message, in any letter case.

    Its groups may be `account`, `source`, `port`, `attempts`, `unknown` if the account doesn't exist, and `how` for
    sshd's name of the method.
    """

    role: Role
    starts: str  # what the first word may begin with, so that few patterns are tried; "" for anything
    pattern: str
    method: str = PASSWORD
    weight: int = 1
    last: bool = False  # the connection ends with it


@dataclass(frozen=True)
class Program:
    name: str  # a pattern for the program as the log names it, without its folder
    rules: tuple[Rule, ...]
    forks: bool = False  # each connection has a process, and so a process id, of its own


_UNKNOWN = r"(?P<unknown>(?:invalid|illegal) user |)"
_FROM = r" from (?P<source>\S+)(?: port (?P<port>\d+))?"
_END = r"(?: ssh\d)?(?: via \S+)?(?: \[preauth\]|#015)?[\s,;]*+$"
# sshd cuts a name at its first colon. So the first `from` that leads to a colon or the end is sshd's own, whatever a
# certificate's ID says after it.
_ATTEMPT = rf"{_UNKNOWN}(?P<account>.*?) from (?P<source>\S+) port (?P<port>\d+)(?: ssh\d(?::|$)|{_END})"

SSHD = Program(
    r"sshd.*|ssh(?:@.*)?\.service",
    (
        Rule("accepted", "accepted", rf"accepted (?P<how>\S+) for {_ATTEMPT}"),
        # Clients offer `none` and their keys as a matter of course before the method that works.
        Rule("failed", "failed", rf"failed (?!none|publickey)(?P<how>\S+) for {_ATTEMPT}"),
        Rule("hint", "failed", rf"failed (?:none|publickey) for {_ATTEMPT}", UNSTATED),
        Rule("hint", "invalid illegal", rf"(?P<unknown>\w+) user (?P<account>.*){_FROM}{_END}", UNSTATED),
        Rule(
            "failed",
            "error: pam:",
            rf"(?:error: )?(?P<how>pam): (?:authentication (?:failure|error)|user not known to the [a-z ]+?|"
            rf"permission denied) for {_UNKNOWN}(?P<account>.*){_FROM}{_END}",
        ),
        Rule(
            "hint",
            "error: maximum",
            rf"(?:error: )?maximum authentication attempts exceeded for {_UNKNOWN}(?P<account>.*){_FROM}{_END}",
            UNSTATED,
            weight=2,
        ),
        Rule(
            "hint",
            "connection disconnect",
            r"(?:connection (?:closed|reset) by|disconnected from|disconnecting) "
            r"(?:authenticating|(?P<unknown>invalid)) user (?P<account>[^:]*) (?P<source>\S+) port (?P<port>\d+)",
            UNSTATED,
            last=True,
        ),
        Rule("hint", "user", rf"user (?P<account>.*){_FROM} (?P<unknown>not allowed) because ", UNSTATED),
        Rule(
            "hint",
            "received error:",
            r"(?:error: )?received disconnect from (?P<source>\S+)(?: port (?P<port>\d+):|: )3: .*: auth fail",
            UNSTATED,
        ),
        Rule("hint", "disconnecting:", r"\S+ too many authentication failures(?: for (?P<account>\S+))?", UNSTATED, 2),
        Rule("hint", "root", rf"(?P<account>root) login refused{_FROM}", UNSTATED),
        Rule(
            "noise",
            "received disconnect connection input_userauth_request: postponed partial starting timeout debug drop "
            "ssh_dispatch error: fatal: user accepted authentication reverse address bad unable",
            r"(?:error: |fatal: |)(?:received disconnect from|disconnected from|connection (?:closed|reset) by|"
            r"connection from \S+ port \d+ on|input_userauth_request:|(?:postponed|partial) \S+ for|starting session:|"
            r"timeout before authentication|debug\d:|drop connection #|ssh_dispatch_run_fatal:|accepted (?:key|cert)|"
            r"user \S+ not allowed because|authentication refused: bad ownership|reverse mapping checking|"
            r"address \S+ maps to|bad protocol version|unable to negotiate with)",
        ),
    ),
    forks=True,
)

_PEER = r" from <?\[?(?P<source>\S+?)\]?:(?P<port>\d+)>?\s*$"
DROPBEAR = Program(
    r"dropbear.*",
    (
        Rule("failed", "bad", rf"bad (?:pam )?password attempt for '(?P<account>.*)'{_PEER}"),
        Rule("failed", "login", rf"login attempt for (?P<unknown>nonexistent) user(?: '(?P<account>.*)')?{_PEER}"),
        Rule("accepted", "password pam", rf"(?:pam )?password auth succeeded for '(?P<account>.*)'{_PEER}"),
        Rule("accepted", "pubkey", rf"pubkey auth succeeded for '(?P<account>.*)' with .*{_PEER}", KEY),
        Rule(
            "hint",
            "exit",
            r"exit before auth from <(?P<source>\S+):(?P<port>\d+)>: \(user '(?P<account>.*)', [1-9]\d* fails\)",
            UNSTATED,
        ),
        Rule("hint", "exit", rf"exit before auth \(user '(?P<account>.*)', [1-9]\d* fails\): max .*{_PEER}", UNSTATED),
        Rule("noise", "exit child", r"exit (?:before auth|\()|child connection"),
    ),
    forks=True,
)

_CLIENT = r"[^\s[]*\[(?P<source>[^\]\s]+)\](?::\d+)?"
POSTFIX = Program(
    r"(?:postfix.*|smtpd)",
    (
        Rule(
            "failed",
            "warning:",
            rf"warning: {_CLIENT}: sasl \S+ authentication failed:(?! connection lost)"
            r"(?:.*?, sasl_username=(?:\(unavailable\)|(?P<account>.*)))?",
        ),
        Rule("accepted", "", rf"\w+: client={_CLIENT}, sasl_method=[^,]+, sasl_username=(?P<account>[^,\s]+)"),
        Rule(
            "noise",
            "",
            r"(?:dis)?connect |lost connection|too many errors|timeout after|\w+: (?:reject|to=|from=)|"
            r"warning: sasl authentication failure:|statistics:",
        ),
    ),
)

_LOGIN = r"(?:[\w-]+-login: )?(?:info: )?"
# The last `rip` is Dovecot's own.
_SESSION = r"(?: user=<(?P<account>[^>]*)>,)?.* rip=(?P<source>[^\s,]+)"
DOVECOT = Program(
    r"dovecot.*|auth(?:-worker.*)?|[\w-]+-login",
    (
        Rule("accepted", "", rf"{_LOGIN}(?:login|logged in):{_SESSION}"),
        Rule(
            "failed",
            "",
            rf"{_LOGIN}(?:disconnected|aborted login|login aborted|remote closed|client has quit)[^<]*?"
            rf"\((?:auth failed, (?P<attempts>\d+) attempts|proxy dest auth failed)[^<]*?\):{_SESSION}",
        ),
        Rule(
            "hint",
            "",
            r"(?:auth[^\s:]*: )?(?:info: )?(?:conn .{0,100}?>: )?[\w-]+\((?P<account>[^,]*),(?P<source>[\da-f.:]+)"
            r"(?:,\S*)?\): (?:(?P<unknown>unknown user)|password mismatch|invalid credentials|pam_authenticate)",
        ),
        Rule(
            "noise",
            "",
            rf"{_LOGIN}(?:disconnected|aborted login|login aborted)[^<]*\((?:no auth|disconnected|client|tried)",
        ),
    ),
)

EXIM = Program(
    r"exim.*",
    (
        Rule(
            "failed",
            "",
            r"\w+ authenticator failed for .*?\[(?P<source>[\da-f.:]+)\](?::\d+)?(?: I=\S+)?: 535 [a-z ]+"
            r"(?:\(set_id=(?P<account>.*)\))?",
        ),
        Rule("accepted", "", r"\S+ <= \S+ H=.*? \[(?P<source>[\da-f.:]+)\].*? P=\w+a .*?\bA=\w+:(?P<account>\S+)"),
    ),
)

_FTP_CLIENT = r'(?:\[pid \d+\] )?\[(?P<account>.*)\] {} login: client "(?P<source>[^"]+)"'
VSFTPD = Program(
    r"vsftpd.*", (Rule("failed", "[", _FTP_CLIENT.format("fail")), Rule("accepted", "[", _FTP_CLIENT.format("ok")))
)

LOGIN = Program(
    r"login|su",
    (
        # BusyBox, which has no PAM
        Rule("failed", "invalid", r"\w+ password for '(?P<account>.*)' on '[^']*'(?: from '(?P<source>[^']+)')?$"),
        Rule("accepted", "root", r"(?P<account>root) login on '[^']*' from '(?P<source>[^']+)'"),
        Rule("noise", "failed pam_authenticate", r"failed (?:login|su) |pam_"),
    ),
)

PAM_FAILURE = Rule(
    "hint",
    "pam (pam_ authentication 1 2 3 4 5 6 7 8 9",
    r"(?:pam_\w+(?:\(\S+\))?: ++|\(pam_\w+\) |(?:pam )?(?P<attempts>\d+) more )?authentication failures?; "
    r".*? rhost=(?P<source>\S*+)(?: ++user=(?P<account>.*)|\s*+(?:\[preauth\]|)$)",
)
# Any program can write these.
ANY = (
    PAM_FAILURE,
    Rule(
        "accepted",
        "pam_unix(login: pam_unix(su: pam_unix(su-l: pam_unix(gdm-password: pam_unix(lightdm: pam_unix(sddm:",
        r"\S+:session\): session opened for user (?P<account>[^\s(]+)",
    ),
    Rule(
        "noise",
        "pam",
        r"pam_\w+\(\S+\): (?:session |check pass|received for user|authentication success|consecutive )|pam serv",
    ),
)

# What these write about a failure repeats PAM's line, or quotes a command or another log.
BYSTANDERS = Program(
    r"sudo|unix_chkpwd|cron|crond|fail2ban.*|sshguard|systemd.*|polkitd|useradd|chpasswd|passwd",
    (Rule("noise", "", r"(?!message repeated|last message)"),),
)
AUDIT = Program(r"audit|audisp.*", (Rule("noise", "", r".* res=(?:success|1)\b"),))

PROGRAMS = (SSHD, DROPBEAR, POSTFIX, DOVECOT, EXIM, VSFTPD, LOGIN, BYSTANDERS, AUDIT)
