"""Asks tasks' completion URLs whether overdue runs were committed."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import wait
from typing import NamedTuple
from urllib.parse import quote

from django.db import Error, connection

from truant.background import in_background
from truant.catalog.judgement_requests import request_judgement
from truant.private_networks import PrivateAddress, public_only
from truant.runs.evidence.completions import record_answers
from truant.runs.evidence.summaries import TaskSummary

MAX_QUESTIONS = 200
TIMEOUT = 3.0
BUDGET = 6.0
ASK_EVERY = 30.0
_AT_ONCE = 8
logger = logging.getLogger(__name__)


class Question(NamedTuple):
    """Sorted, the runs that have gone longest without being asked about come first."""

    asked_at: float
    attempt_id: int
    task_id: int
    url: str
    run_id: str
    is_restricted: bool = False
    """A team's admin entered the URL."""

    @classmethod
    def about(
        cls, task: TaskSummary, attempt_id: int, run_id: str, asked_at: float | None
    ) -> "Question":
        return cls(
            asked_at or 0, attempt_id, task.id, task.completion_url, run_id, task.is_restricted
        )


Ask = Callable[[list[Question], float], Mapping[int, bool]]
"""Takes questions and the time, and returns the answers that it has by then, as `ask` does."""


def ask(questions: Iterable[Question], now: float) -> dict[int, bool]:
    """For each attempt that had its turn, whether it was committed. The answers are stored."""
    waiting = deque(sorted(questions)[:MAX_QUESTIONS])
    if not waiting:
        return {}
    answers: dict[int, bool] = {}
    end = time.monotonic() + BUDGET

    def work() -> None:
        while time.monotonic() < end - TIMEOUT:
            try:
                question = waiting.popleft()
            except IndexError:
                return
            answers[question.attempt_id] = False
            answers[question.attempt_id] = _is_committed(question)

    wait([in_background(work) for _ in range(_AT_ONCE)], timeout=BUDGET)
    in_time = dict(answers)
    record_answers(in_time, now)
    return in_time


def ask_nothing(questions: list[Question], now: float) -> dict[int, bool]:
    """For an evaluation that leaves the asking to the worker."""
    return {}


class BackgroundAsker:
    """Asks without waiting, and has each task judged again once its answer is stored."""

    def __init__(self) -> None:
        self._being_asked: set[int] = set()

    def __call__(self, questions: list[Question], now: float) -> dict[int, bool]:
        due = (q for q in questions if not 0 <= now - q.asked_at < ASK_EVERY)
        if new := [q for q in due if q.attempt_id not in self._being_asked]:
            self._being_asked.update(question.attempt_id for question in new)
            in_background(lambda: self._ask(new, now))
        return {}

    def _ask(self, questions: list[Question], now: float) -> None:
        try:
            answers = ask(questions, now)
            request_judgement({q.task_id for q in questions if q.attempt_id in answers})
        except Error as error:
            logger.error("The database failed: %s", error)
        finally:
            connection.close()
            self._being_asked.difference_update(question.attempt_id for question in questions)


def _is_committed(question: Question) -> bool:
    import requests

    # No escaping stops these two from being read as steps in the path, to another page's 200.
    if question.run_id in (".", ".."):
        return False
    if "{run_id}" not in question.url:
        logger.warning("A completion URL has no {run_id}, so it confirms no run")
        return False
    url = question.url.replace("{run_id}", quote(question.run_id, safe=""))
    try:
        with (
            public_only(question.is_restricted),
            requests.get(url, timeout=TIMEOUT, allow_redirects=False, stream=True) as response,
        ):
            status = response.status_code
    except (requests.RequestException, ValueError, PrivateAddress) as error:
        # The error's text holds the URL, which may hold a secret.
        logger.warning("Asking about run %r failed: %s", question.run_id, type(error).__name__)
        return False
    if status not in (200, 404):
        logger.warning("Asking about run %r gave HTTP %s", question.run_id, status)
    return status == 200
