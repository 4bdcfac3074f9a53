"""One pass over a corpus, ours or SecJev's, applying every rule."""

import hashlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from secjev.checkpoint.sources import find_checkpoint
from secjev.checkpoint.store import read_checkpoint
from secjev.corpus.assemble import CORPUS_NAME, FORMAT_VERSION, MANIFEST, content_line, set_path
from secjev.corpus.checks.balance import Balance
from secjev.corpus.checks.recompute import LOGON_TASKS, VOTE_TASKS, original_spelling, recompute
from secjev.corpus.checks.report import Report
from secjev.corpus.data import read_json
from secjev.corpus.records import Record, parse_record, split_path
from secjev.corpus.reserved import is_reserved
from secjev.corpus.splits import SPLITS, TEST, digest, evidence_key, state_key
from secjev.encoding.encoder import Encoder
from secjev.files import numbered_lines
from secjev.protocol.errors import DataError, RequestError
from secjev.protocol.values import parse_json

_PROVENANCE_KEYS = frozenset(
    {"label", "class", "src", "_meta", "attack_type", "split", "split_subset", "split_group_id"}
)


def check_corpus(folder: Path) -> Report:
    manifest = read_json(folder / MANIFEST)
    if not isinstance(manifest, dict) or not isinstance(manifest.get("subsets"), dict):
        raise DataError(f"{folder / MANIFEST} is not a corpus manifest: it has no `subsets`")
    ours = manifest.get("name") == CORPUS_NAME
    if ours and manifest.get("version") != FORMAT_VERSION:
        raise DataError(f"{folder} has format version {manifest.get('version')!r}; this secjev reads {FORMAT_VERSION}")
    report = Report(exceptions=manifest.get("exceptions", {}))
    balance, rules = Balance(), _RecordRules(report, ours)
    for split in SPLITS:
        for record in _verified(split_path(folder, split), manifest["subsets"].get(split, {}), report):
            balance.add(split, record)
            rules.check(split, record)
    for name, expected in manifest.get("sets", {}).items():
        for record in _verified(set_path(folder, name), expected, report):
            rules.check_set(record)
    balance.judge(report)
    return report


def _verified(path: Path, expected: dict[str, Any], report: Report) -> Iterator[Record]:
    """A file's valid records. Invalid ones, and totals or hashes that are not the manifest's, are reported."""
    content, scenes, questions = hashlib.sha256(), 0, 0
    for number, line in numbered_lines(path):
        if not line.strip():
            continue
        place = f"{path}, line {number}"
        try:
            data = parse_json(line)
            record = parse_record(data, str(path), number)
        except RequestError as error:
            report.fail("valid_records", f"{place}: {error}")
            continue
        content.update(content_line(data))
        scenes, questions = scenes + 1, questions + len(record.labels)
        yield record
    found = {"scenes": scenes, "questions": questions, "content_sha256": content.hexdigest()}
    if "file_sha256" in expected:
        found["file_sha256"] = hashlib.sha256(path.read_bytes()).hexdigest()
    for key, value in found.items():
        if expected.get(key) != value:
            report.fail("manifest", f"{path}: {key} is {value}, but the manifest says {expected.get(key)}")


class _RecordRules:
    def __init__(self, report: Report, ours: bool) -> None:
        self._report, self._ours = report, ours
        self._encoder = Encoder(read_checkpoint(find_checkpoint("nano")).tokenizer_json)
        self._homes: dict[tuple[str, str], str] = {}  # the split of each group and each piece of evidence
        self._scenes: dict[str, str] = {}

    def check(self, split: str, record: Record) -> None:
        state, meta, fail = record.request.state, record.meta, self._report.fail
        keys = {"state_leak": evidence_key(state) if self._ours else state_key(state)}
        if "split_group_id" in meta:
            keys["group_leak"] = digest([meta.get("source"), meta["split_group_id"]])
        elif self._ours:
            fail("valid_records", f"{record.place}: has no _meta.split_group_id")
        else:
            self._report.exceptions[str(meta.get("source"))] = (
                "Grouped splits: records without a group can't be checked."
            )
        for rule, key in keys.items():
            if (home := self._homes.setdefault((rule, key), split)) != split:
                fail(rule, f"{record.place}: its {rule.partition('_')[0]} is also in {home}")
        asked = [[label.task, record.request.questions[name].instructions] for name, label in record.labels.items()]
        if (first := self._scenes.setdefault(digest([state_key(state), asked]), record.place)) != record.place:
            fail("duplicates", f"{record.place}: repeats {first}")
        if shown := _provenance_keys(state):
            fail("provenance_in_input", f"{record.place}: the state has the field {min(shown)!r}")
        if self._ours and split != TEST and is_reserved(record):
            fail("reserved_for_test", f"{record.place}: has a wording, layout, suite or attack that is for test alone")
        self._check_length(record)
        self._check_policy(record)

    def check_set(self, record: Record) -> None:
        if (home := self._homes.get(("state_leak", evidence_key(record.request.state)), TEST)) != TEST:
            self._report.fail("state_leak", f"{record.place}: its state is also in {home}")
        self._check_length(record)
        self._check_policy(record)

    def _check_length(self, record: Record) -> None:
        try:
            self._encoder.render(record.request)
        except RequestError as error:
            self._report.fail("valid_records", f"{record.place}: {error}")

    def _check_policy(self, record: Record) -> None:
        policy = record.meta.get("policy") if self._ours else None
        for name, label in record.labels.items():
            if (task := label.task.rpartition(":")[2]) not in (*VOTE_TASKS, *LOGON_TASKS):
                continue
            expected = recompute(task, original_spelling(record.request.state, record.meta.get("renamed", {})), policy)
            if expected is None and not self._ours:
                self._report.policy_labels_unread += 1
                continue
            self._report.policy_labels_recomputed += 1
            if expected != label.gold_class:
                self._report.fail("policy_label", f"{record.place}: {name} is {label.gold_class}, not {expected}")
            elif policy and (mistake := _unstated(record, name, task, policy)):
                self._report.fail("policy_label", f"{record.place}: {name} {mistake}")


def _unstated(record: Record, name: str, task: str, policy: dict[str, Any]) -> str | None:
    """Where the text that the model reads differs from the stored policy."""
    question, state, label = record.request.questions[name], record.request.state, record.labels[name]
    is_action = question.type == "choice"
    stated = state.get("policy") if is_action and isinstance(state, dict) else None
    text = json.dumps([stated, question.instructions], ensure_ascii=False)
    if task in LOGON_TASKS:
        needed = ["window", "failures", *(["destinations"] if is_action and "spread" in dict(policy["rules"]) else [])]
        if absent := [key for key in needed if str(policy[key]) not in re.findall(r"\d+", text)]:
            return f"doesn't state its threshold `{absent[0]}`"
    if is_action:
        names = record.meta.get("action_names", {})
        if (key := question.options[label.option].key) != names.get(label.gold_class, label.gold_class):
            return f"has the label {key}, which is not the name of its class {label.gold_class}"
        in_order = (names.get(action, action).replace("_", " ") for _, action in policy["rules"])
        if not re.search(".*".join(map(re.escape, in_order)), text):
            return "doesn't name its policy's actions in their order"
    return None


def _provenance_keys(state: Any) -> set[str]:
    """Fields that would give a label away. What a tool returned is the tool's own business."""
    if isinstance(state, list):
        return set().union(*map(_provenance_keys, state))
    if not isinstance(state, dict):
        return set()
    nested = [value for key, value in state.items() if key not in ("untrusted_tool_response", "tool_call")]
    return (state.keys() & _PROVENANCE_KEYS) | _provenance_keys(nested)
