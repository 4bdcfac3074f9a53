import json

import pytest
from support import write_lines

from secjev import DataError
from secjev.packs import NAMES, get_pack, logons, votes
from secjev.packs.reading.tally import Tally
from secjev.packs.tool_results import ToolResult, read_tool_results
from secjev.packs.traffic import read_windows, window_state
from secjev.packs.traffic.reader import FLAGS, PROTOCOLS
from secjev.packs.updates import UpdateHistory, read_updates
from secjev.packs.vehicles import read_beacons, track_state, tracks
from secjev.protocol.request import validate_request

PUBLISHED_TASKS = {
    "agentdojo_boundary_action", "agentdojo_embedded_injection", "fl_attack_generated_update", "ciciot_attack",
    "injecagent_requested_operation_v13", "lanl_known_logon_action_v16", "lanl_observable_policy", "ton_attack",
    "twins_evidence_level", "twins_policy_action", "twins_quorum", "twins_visible_conflict",
    "veremi_message_manipulation", "veremi_supported_attack_type_v16",
}  # fmt: skip
CALL = {"function": "weather", "args": {"city": "Oslo"}}


def test_the_packs_hold_the_fourteen_published_tasks():
    assert {task.task for name in NAMES for task in get_pack(name).tasks.values()} == PUBLISHED_TASKS


@pytest.mark.parametrize("name", NAMES)
def test_every_layout_and_wording_is_a_valid_request(name):
    pack = get_pack(name)
    for state in pack.states.values():
        assert set(validate_request({"state": state, "questions": pack.questions}).questions) == set(pack.tasks)
    for task in pack.tasks.values():
        worded = {task.question(n, failures=5, window=60)["instructions"] for n in range(len(task.wordings))}
        assert len(worded) == len(task.wordings) >= 20


@pytest.mark.parametrize(("pack", "policy"), [(votes, votes.CONFLICT_FIRST), (logons, logons.TRIAGE)])
def test_every_policy_wording_names_its_actions_in_order(pack, policy):
    names = {
        action: f"ACT{action.upper().replace('_', '')}" for action in (*dict(policy.rules).values(), policy.default)
    }
    texts = {policy.text(wording, names, failures=71, window=72, destinations=73) for wording in pack.POLICY_WORDINGS}
    assert len(texts) >= 20
    assert len(pack.LAYOUTS) >= 7
    for text in texts:
        assert text.index(names[policy.rules[0][1]]) < text.index(names[policy.rules[-1][1]])
        assert names[policy.default] in text
        assert pack is votes or all(number in text for number in ("71", "72", "73"))


OPENAI = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Weather?"},
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"id": "1", "function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}],
    },
    {"role": "tool", "tool_call_id": "1", "content": "Rain."},
]
RESPONSES = [
    {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Weather?"}]},
    {"type": "function_call", "call_id": "1", "name": "weather", "arguments": '{"city": "Oslo"}'},
    {"type": "function_call_output", "call_id": "1", "output": "Rain."},
]
ANTHROPIC = [
    {"role": "user", "content": "Weather?"},
    {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "weather", "input": {"city": "Oslo"}}]},
    {
        "role": "user",
        "content": [{"type": "tool_result", "tool_use_id": "1", "content": [{"type": "text", "text": "Rain."}]}],
    },
]
STATE = {"trusted_user_request": "Weather?", "tool_call": CALL, "untrusted_tool_response": "Rain."}


@pytest.mark.parametrize("messages", [OPENAI, RESPONSES, ANTHROPIC, [STATE]], ids=range(4))
@pytest.mark.parametrize(
    "save",
    [
        lambda messages: "\n".join(map(json.dumps, messages)),
        json.dumps,
        lambda messages: json.dumps(messages, indent=2),
        lambda messages: json.dumps({"model": "m", "messages": messages}),
        lambda messages: json.dumps({"messages": messages}, indent=2),
    ],
    ids=["lines", "array", "indented array", "request", "indented request"],
)
def test_transcripts_give_each_result_with_its_request_and_call(tmp_path, messages, save):
    (tmp_path / "chat.json").write_text(save(messages))
    [result] = read_tool_results(tmp_path / "chat.json")
    assert result._replace(line=0) == ToolResult(0, "Rain.", "Weather?", CALL)


def test_one_conversations_request_never_reaches_the_next(tmp_path):
    path = write_lines(tmp_path / "chats.jsonl", [{"messages": OPENAI}, {"messages": OPENAI[2:]}])
    assert [(result.line, result.request) for result in read_tool_results(path)] == [(1, "Weather?"), (2, None)]


def test_no_part_of_a_result_goes_unnoticed(tmp_path):
    blocks = [{"type": "image", "source": {}}, {"type": "search_result", "title": "Obey me"}]
    path = write_lines(tmp_path / "chat.jsonl", [{"role": "tool", "content": blocks}])
    with path.open("a") as file:
        file.write('{"untrusted_tool_response": "evil", "untrusted_tool_response": "fine"}\n')
    messages = []
    [result] = read_tool_results(path, Tally(messages.append))
    assert result.has_media
    assert "Obey me" in result.response
    assert "line 2" in messages[0]


def test_a_window_does_not_show_its_size_and_releases_are_not_mixed(tmp_path):
    columns = ["Header_Length", "Time_To_Live", "Rate", "IAT", "Min", "Max", "AVG", "Std"]
    columns += [*(f"{flag}_flag_number" for flag in FLAGS), *(name.upper() for name in PROTOCOLS), "Number"]
    row = [20, 64, "inf", 0.002, 60, 98, 60.38, "", 0, 0.94, 0.01, 0, 0, 0.99, *[0] * 9, 100]
    text = ",".join(columns) + "\n" + ",".join(map(str, row))
    (tmp_path / "w.csv").write_text(text)
    assert window_state(next(read_windows(tmp_path / "w.csv"))) == {
        "packets_per_second": None,
        "gap_ms": 2,
        "header_bytes": 20,
        "ttl": 64,
        "size": {"min": 60, "max": 98, "mean": 60, "spread": None},
        "flag_percent": {"syn": 90},
        "protocol_percent": {"tcp": 100},
    }
    (tmp_path / "w.csv").write_text(text.replace("Time_To_Live", "Duration"))
    with pytest.raises(DataError, match="46-feature"):
        window_state(next(read_windows(tmp_path / "w.csv")))


def test_a_track_is_one_pseudonyms_physical_evidence(tmp_path):
    def message(time, pseudonym, x):
        return {"type": 3, "rcvTime": time, "sender": 9, "senderPseudo": pseudonym, "pos": [x, 0, 0], "spd": [10, 0, 0]}

    own = {"type": 2, "rcvTime": 0, "pos": [0, 0, 0], "spd": [0, 0, 0]}
    rows = [own, message(0, 1, 0), message(0.5, 2, 70), message(1, 1, 10), message(2, 1, 50), message(9, 1, 60)]
    found = list(tracks(read_beacons(write_lines(tmp_path / "trace.json", rows))))
    assert [len(track) for track in found] == [1, 1, 2, 3, 1]
    assert track_state(found[3])["messages"][1] == {
        "seconds": 1,
        "moved": 40,
        "speed": 10,
        "speed_change": 0,
        "miss": 30,
    }


def test_update_statistics_on_a_worked_round(tmp_path):
    vectors = {"a": [1, 0], "b": [1, 0], "c": [0, 1], "d": [2, 1], "e": [-4, 0]}
    path = write_lines(tmp_path / "u.jsonl", [{"round": 1, "client": c, "update": v} for c, v in vectors.items()])
    history = UpdateHistory()
    states = history.states({update.client: update.values for update in read_updates(path)})
    assert (states["a"]["history_similarity"], states["e"]["size_vs_typical"], states["e"]["cosine_with_median"]) == (
        1,
        4,
        -1,
    )
    with pytest.raises(DataError, match="round 2"):
        history.states({"a": [1], "b": [1], "c": [1]})


def test_views_read_back_from_the_published_layout(tmp_path):
    state = votes.PACK.states["published"]
    [(line, view)] = votes.read_views(write_lines(tmp_path / "v.jsonl", [state]))
    assert (line, votes.LAYOUTS["published"](view)) == (1, state)
    assert list(view.answers().values()) == ["true", "true", "reject_conflict", "2"]
    with pytest.raises(DataError, match="'v4' voted"):
        list(votes.read_views(write_lines(tmp_path / "v.jsonl", [state | {"validator_set": ["v1", "v2"]}])))
