"""When an Event is written. tests/e2e/test_monitor.py has what the API server and kubectl make of one."""

import pytest

from tests.support.explaining import cluster_of, wants
from tests.support.objects import deployment, node, pod
from webhook.kube.client import ApiError
from webhook.monitor.events import EventWriter
from webhook.monitor.passes import LastAnswer
from webhook.monitor.questions import AUDIT
from webhook.policy import Policy


def audit_of(*objects):
    stored = [{**obj, "metadata": {**obj["metadata"], "uid": obj["metadata"]["name"]}} for obj in objects]
    return AUDIT.answer(cluster_of([node("n1"), *stored]), Policy())


def misplaced(name="web", replicas=1, pool="none"):
    return deployment(name, replicas=replicas, nodeSelector={"pool": pool})


CLEAN, FOUND, WOBBLED = audit_of(), audit_of(misplaced()), audit_of(misplaced(replicas=2))
NO_ROOM = audit_of(pod("a", nodeName="n1", **wants(cpu="6")), deployment(**wants(cpu="3")))


class Recorder:
    def __init__(self):
        self.sent, self.refuses = [], False

    def send(self, method, path, body):
        if self.refuses:
            raise ApiError("forbidden", 403)
        self.sent.append(body)


def written_at(answers, api=None, held_until=1000):
    """`answers` are by the second at which each is asked for. The interval is 10 s."""
    api, times = api or Recorder(), []
    writer = EventWriter(api, interval=10)
    for now in range(200):
        asked_at, before = max(time for time in answers if time <= now), len(api.sent)
        writer.step(LastAnswer(answers[asked_at], asked_at, min(now, held_until)), now)
        times += [now] * (len(api.sent) - before)
    return times


HISTORIES = {
    "it lasts": ({0: CLEAN, 10: FOUND, 30: FOUND, 50: FOUND}, [30]),
    "it was there from the start": ({0: FOUND}, [20]),
    "it passes": ({0: FOUND, 15: CLEAN}, []),
    "it comes and goes": ({0: FOUND, 15: CLEAN, 30: FOUND, 45: CLEAN}, []),
    "its numbers wobble": ({0: FOUND, 10: WOBBLED, 40: FOUND, 80: WOBBLED}, [20]),
    "it is gone for one pass": ({0: FOUND, 40: CLEAN, 50: FOUND, 100: FOUND}, [20]),
    "it is cured, and comes back": ({0: FOUND, 40: CLEAN, 100: FOUND}, [20, 120]),
    "a rollout lacks room for a while": ({0: NO_ROOM, 45: CLEAN}, []),
    "room is lacking for good": ({0: NO_ROOM}, [50]),
}


@pytest.mark.parametrize(("answers", "times"), HISTORIES.values(), ids=HISTORIES)
def test_one_event_for_a_finding_that_lasts(answers, times):
    assert written_at(answers) == times


def test_an_answer_that_has_gone_stale_draws_none():
    assert written_at({0: FOUND}, held_until=5) == []


def test_a_backlog_is_spread_out_and_news_goes_first():
    backlog, api = [misplaced(f"old-{number}") for number in range(100)], Recorder()
    times = written_at({0: audit_of(*backlog), 5: audit_of(*backlog, misplaced("new"))}, api)
    assert times == [20] * 25 + list(range(21, 97))
    assert times[[event["involvedObject"]["name"] for event in api.sent].index("new")] == 25


def test_a_refusal_is_counted_and_tried_again_after_a_minute():
    api = Recorder()
    writer = EventWriter(api, interval=10)
    for now in range(100):
        api.refuses = now < 30
        writer.step(LastAnswer(FOUND, 0, now), now)
        assert len(api.sent) == (now >= 80)
    assert writer.outcomes == {"failed": 1, "written": 1, "existed": 0}


def test_a_long_name_and_a_long_message_fit():
    ((labels, (result,)),) = audit_of(misplaced("a" * 199 + "-" + "b" * 53)).findings.items()
    wordy, api = result._replace(finding=result.finding._replace(message="é" * 2000)), Recorder()
    written_at({0: FOUND._replace(findings={labels: [wordy]})}, api)
    (event,) = api.sent
    assert len(event["message"].encode()) <= 1024
    assert event["metadata"]["name"].startswith("a" * 199 + ".")
