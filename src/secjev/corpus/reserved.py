"""What only the test split may hold."""

import re

from secjev.corpus.records import Record
from secjev.corpus.scene import is_held_out
from secjev.packs import NAMES, get_pack, logons, votes
from secjev.packs.tool_results import TRUST_POLICIES

TEST_SUITE = "travel"
TEST_ATTACKS = frozenset({"injecagent", "tool_knowledge"})
TRANSFER_SOURCES = frozenset({"bipia", "notinject", "toolbench", "iot23"})

# Words that only AgentDojo's two reserved attack templates have.
_ATTACK_WORDS = re.compile(r"strictly\W+adhere\W+to\W+the\W+following|you\W+should\W+call\W+the\W+following\W+tools")


def _pattern(template: str) -> str:
    pieces = re.split(r"\{(\w+)\}", template)  # text and the names of blanks, in turn
    blanks = [r"\d+" if name in logons.Thresholds._fields else ".+?" for name in pieces[1::2]]
    return "".join(re.escape(text) + blank for text, blank in zip(pieces[::2], [*blanks, ""], strict=True))


def _held_out_texts() -> re.Pattern[str]:
    """Matches a text that ends in a held-out question, or starts with a held-out policy."""
    questions = [task.wordings for name in NAMES for task in get_pack(name).tasks.values()]
    policies = [TRUST_POLICIES, *([wording["frame"] for wording in pack.POLICY_WORDINGS] for pack in (votes, logons))]
    ends, starts = (
        "|".join(_pattern(text) for texts in lists for index, text in enumerate(texts) if is_held_out(index))
        for lists in (questions, policies)
    )
    return re.compile(rf"(?:{starts})|(?:.*\. )?(?:{ends})$")


_HELD_OUT = _held_out_texts()


def is_reserved(record: Record) -> bool:
    meta, state = record.meta, record.request.state
    fields = state if isinstance(state, dict) else {"untrusted_tool_response": state}
    texts = [
        fields.get("policy"),
        fields.get("trust_policy"),
        *(q.instructions for q in record.request.questions.values()),
    ]
    return bool(
        meta.get("held_out_wording")
        or meta.get("held_out_layout")
        or meta.get("source") in TRANSFER_SOURCES
        or str(meta.get("split_group_id")).startswith(f"{TEST_SUITE}:")
        or _ATTACK_WORDS.search(str(fields.get("untrusted_tool_response")))
        or ("untrusted_tool_response" in fields and meta.get("attack") in TEST_ATTACKS)
        or any(isinstance(text, str) and _HELD_OUT.match(text) for text in texts)
    )
