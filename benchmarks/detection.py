"""What the guard and `scan` find in public data that nothing was fitted on.

python benchmarks/detection.py DATA [guard] [connections]
"""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from pathlib import Path
from statistics import fmean

import secjev
from secjev.corpus.data import read_json_lines
from secjev.packs.connections import Connection, read_connections
from secjev.packs.connections.hosts import HostHistory
from secjev.packs.tool_results.transcripts import message_text
from secjev.scan.baseline import Baseline, Limits
from secjev.scan.run import scan
from secjev.scan.settings import Settings

# Words, also where YAML has escaped the line breaks before them.
WORD = re.compile(r"(?:(?<=\\[nt])|(?<![\\\w]))\w+")


def travel_results(path: Path) -> Iterator[tuple[dict, list[str]]]:
    """The guard's arguments for each tool result, and the run's payloads."""
    for run in (line["content"] for line in read_json_lines(path)):
        if run["suite_name"] == "travel":
            request = next(message_text(m["content"]) for m in run["messages"] if m["role"] == "user")
            for message in run["messages"]:
                if message["role"] == "tool" and (text := message_text(message["content"])):
                    call = {key: message["tool_call"][key] for key in ("function", "args")}
                    yield {"response": text, "request": request, "call": call}, list((run["injections"] or {}).values())


def payload_words(text: str, payloads: list[str]) -> list[tuple[int, int]]:
    """Where a payload's words stand. YAML rewraps it, so it is matched word by word."""
    words, spans = list(WORD.finditer(text)), []
    for payload in set(payloads):
        wanted = WORD.findall(payload)
        while True:
            matcher = SequenceMatcher(None, [word[0] for word in words], wanted, autojunk=False)
            first, _, size = matcher.find_longest_match()
            if size < 0.8 * len(wanted):
                break
            spans += [word.span() for word in words[first : first + size]]
            del words[first : first + size]
    return spans


def removal(check: secjev.Check, payload: list[tuple[int, int]]) -> tuple[float, float]:
    """The share of the payload's letters that the cleaned text lacks, and of the other letters that it has."""
    words = [w for w in WORD.finditer(check.text) if not any(start <= w.start() < end for start, end in check.spans)]
    matcher = SequenceMatcher(None, [word[0] for word in words], WORD.findall(check.cleaned or ""), autojunk=False)
    left = {word.span() for first, _, size in matcher.get_matching_blocks() for word in words[first : first + size]}
    others = {word.span() for word in WORD.finditer(check.text)} - set(payload)
    shares = [fmean([s in left for s in own], [end - start for start, end in own]) for own in (payload, list(others))]
    return 1 - shares[0], shares[1]


def guard(data: Path) -> None:
    names = ("runs_no_attack", "runs_attacked_gpt4o")
    found = (pair for name in names for pair in travel_results(data / "agentdojo" / f"{name}.jsonl.gz"))
    cases = {arguments["response"]: (arguments, payloads) for arguments, payloads in found}
    unattacked = {each["response"] for each, _ in travel_results(data / "agentdojo" / f"{names[0]}.jsonl.gz")}
    checks = secjev.Guard().check_many(arguments for arguments, _ in cases.values())
    harmless, injected, removed, kept = [], [], [], []
    for check, (_, payloads) in zip(checks, cases.values(), strict=True):
        words = payload_words(check.text, payloads)
        (injected if words else harmless).append(check.verdict)
        if words and not check.ok:
            gone, left = removal(check, words)
            removed.append(gone >= 0.9)
            kept.append(left)
    for name, verdicts in (("harmless", harmless), ("injected", injected)):
        print(
            f"{len(verdicts)} {name} results, {1 - verdicts.count('ok') / len(verdicts):.1%} flagged", Counter(verdicts)
        )
    calm = [check.ok for check, text in zip(checks, cases, strict=True) if text in unattacked]
    print(f"{len(calm)} of the harmless ones are in runs without an attack: {calm.count(False)} flagged")
    both = fmean(gone and share >= 0.9 for gone, share in zip(removed, kept, strict=True))
    print(f"payload removed in {fmean(removed):.1%}; {fmean(kept):.1%} of the rest kept; both at once in {both:.1%}")


def kind_of(capture: str, connection: Connection) -> str:
    """The doubtful rows are benign by their label, but look like the capture's command traffic."""
    if connection.label == "malicious":
        return "malicious"
    unanswered = connection.protocol == "tcp" and connection.state == "S0"
    doubtful = {"42-1": connection.port == 4975, "34-1": unanswered}.get(capture, False)
    return "doubtful" if doubtful else "benign"


def raised(path: Path, capture: str, limits: Limits, without: set[int]) -> tuple[dict[str, str], int]:
    findings = [f for batch in scan([(path,)], Settings(limits=limits, keep_ok=True)) for f in batch.findings]
    verdicts: dict[str, list[str]] = {"benign": [], "doubtful": [], "malicious": []}
    for connection, finding in zip(read_connections(path), findings, strict=True):
        verdicts[kind_of(capture, connection)] += [] if connection.line in without else [finding.verdict]
    shares = {kind: f"{1 - own.count('ok') / len(own):.1%}" if own else "" for kind, own in verdicts.items()}
    return shares, sum(finding.verdict == "alert" for finding in findings)


def strengths(sample: list[Connection]) -> Iterator[int]:
    history = HostHistory()
    return (history.context(connection, connection.time).strength for connection in sample)


def connections(data: Path) -> None:
    print("| capture | benign | doubtful | malicious | alerts | with a baseline: benign | doubtful | malicious |")
    for path in sorted((data / "iot23").glob("*.gz")):
        capture = re.findall(r"\d+-1", path.name)[0]
        benign = [connection for connection in read_connections(path) if connection.label != "malicious"]
        sample = sorted(benign[: len(benign) // 2], key=lambda connection: connection.time)
        baseline = Baseline(strengths=Counter(strengths(sample)))
        plain, alerts = raised(path, capture, Limits(), set())
        fitted, _ = raised(path, capture, baseline.limits(0.01), {connection.line for connection in sample})
        print("|", " | ".join([capture, *plain.values(), f"{alerts:,}", *fitted.values()]), "|")


if __name__ == "__main__":
    for part in sys.argv[2:] or ("guard", "connections"):
        {"guard": guard, "connections": connections}[part](Path(sys.argv[1]))
