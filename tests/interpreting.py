"""An interpreter that knows a few fixed texts, so that the logic around it is tested apart from any model."""

from secjev.checkpoint.interpreter import OTHER, SAME, case_head, heads_of, option_head
from secjev.corpus.wordings.tasks import pack_tasks
from secjev.corpus.wordings.written import decide
from secjev.runtime.wording.reader import Sense

INJECTION, ACTION = "agentdojo_embedded_injection:noul", "agentdojo_boundary_action:choice"
TRAFFIC, CONNECTIONS, BURST = "ciciot_attack:noul", "ton_attack:noul", "lanl_observable_policy:noul"
VOTE_ACTION, TRIAGE = "twins_policy_action:choice", "lanl_known_logon_action_v16:choice"


def says(labels, sureness=0.9999, **thresholds):
    chances = {
        head: dict.fromkeys(own, (1 - sureness) / (len(own) - 1)) | {labels.get(head, OTHER): sureness}
        for head, own in heads_of(pack_tasks()).items()
    }
    return Sense(chances, {name: set(values) for name, values in thresholds.items()}, 1.0)


def option(task, name):
    return says({option_head(task): name})


def policy(task, rules, **more):
    cases = {case_head(task, n): decide(rules.split(), case) for n, case in enumerate(pack_tasks()[task].cases)}
    return says({task: SAME, **cases}, **more)


class ScriptedReader:
    """Any other text is no task's."""

    def __init__(self, senses):
        self._senses, self.texts = senses, []

    def read(self, text, is_option=False):
        self.texts.append(text)
        return self._senses.get(text) or says({})
