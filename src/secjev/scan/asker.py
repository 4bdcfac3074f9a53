"""The model of a scan, which is loaded when it is first needed and asked about each distinct state once."""

import hashlib
from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from secjev.protocol.errors import RequestError
from secjev.protocol.request import Question, validate_request
from secjev.scan.finding import Draft

if TYPE_CHECKING:
    from secjev.runtime.model import Model

_REMEMBERED = 8_192


class CachedModel:
    def __init__(self, options: dict[str, Any]) -> None:
        self._options = options
        self._known: OrderedDict[bytes, Any] = OrderedDict()

    @cached_property
    def model(self) -> "Model":
        from secjev.runtime.model import load

        return load(**self._options)

    def answers(self, topic: str, drafts: Sequence[Draft], questions: dict[str, Question]) -> list[Any]:
        """For each draft its answers, or why it has none."""
        return self.once(topic, drafts, partial(self._ask, questions))

    def _ask(self, questions: dict[str, Question], states: Sequence[Any]) -> list[Any]:
        pipeline, prepared = self.model.pipeline, list[Any]()
        for state in states:
            try:
                prepared.append(pipeline.prepare(validate_request({"state": state, "questions": questions})))
            except RequestError as error:
                prepared.append(f"the model can't be asked: {error}")
        responses = iter(pipeline.answer([each for each in prepared if not isinstance(each, str)]))
        return [each if isinstance(each, str) else next(responses)["answers"] for each in prepared]

    def once(self, topic: str, drafts: Sequence[Draft], judge: Callable[[Sequence[Any]], list[Any]]) -> list[Any]:
        """Judge each distinct state once, and remember the latest."""
        known = self._known
        keys = [hashlib.blake2b(ascii((topic, draft.state)).encode(), digest_size=16).digest() for draft in drafts]
        new = {key: draft.state for key, draft in zip(keys, drafts, strict=True) if key not in known}
        known.update(zip(new, judge(list(new.values())) if new else [], strict=True))
        results = [known[key] for key in keys]
        for key in keys:
            known.move_to_end(key)
        while len(known) > _REMEMBERED:
            known.popitem(last=False)
        return results


def escalation_failure(answer: dict[str, Any]) -> str | None:
    from secjev.runtime.escalation import ESCALATION_ERROR

    return answer.get(ESCALATION_ERROR)
