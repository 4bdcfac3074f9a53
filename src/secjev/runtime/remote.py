"""Any System One server, as something to evaluate or to escalate to."""

import os
from collections.abc import Sequence

from secjev.protocol.answers import Judgement
from secjev.protocol.endpoint import SYSTEM_ONE, Endpoint, PostError, is_url
from secjev.protocol.errors import ReplyError, SecjevError
from secjev.protocol.replies import read_reply
from secjev.protocol.request import Request, wire_questions

__all__ = ["RemoteModel", "is_url"]

_PATIENT_SECONDS, _HASTY_SECONDS = 120, 8  # our own clients give up after 10
_BUSY = (429, 502, 503, 504, 529)
_WAITS = (1, 2, 4, 8, 16)  # seconds before each retry


class RemoteModel:
    """Follows no redirect, and takes no reply on trust. Its key is SECJEV_REMOTE_KEY."""

    def __init__(self, url: str, model: str = "jev-latest", patient: bool = True) -> None:
        timeout, self._waits = _PATIENT_SECONDS if patient else _HASTY_SECONDS, _WAITS if patient else ()
        self._endpoint = Endpoint(url, SYSTEM_ONE, os.environ.get("SECJEV_REMOTE_KEY"), timeout)
        self.name, self._model = f"{model} at {url}", model

    def judge(self, requests: Sequence[Request]) -> list[list[Judgement]]:
        return [self._judge(request) for request in requests]

    def _judge(self, request: Request) -> list[Judgement]:
        """Question ids can give a label away, so the server gets numbers."""
        questions = {f"q{number}": question for number, question in enumerate(request.questions.values())}
        body = {"model": self._model, "state": request.state, "questions": wire_questions(questions)}
        try:
            return read_reply(self._endpoint.post(body, self._waits, _is_passing), questions)
        except PostError as error:
            remedy = ". Its key goes in SECJEV_REMOTE_KEY" if error.status == 401 else ""
            raise SecjevError(f"{self.name} {error}{remedy}") from None
        except ReplyError as error:
            raise ReplyError(f"the reply of {self.name} is no System One answer: {error}") from None


def _is_passing(error: PostError) -> bool:
    return error.status in _BUSY or error.dropped
