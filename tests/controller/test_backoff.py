import asyncio
import threading
from unittest.mock import Mock

from opfit.controller.admission.server import Application
from opfit.controller.health import Heartbeat
from opfit.controller.reconciling.backoff import Backoff, Backoffs
from opfit.controller.reconciling.loop import Leader

BACKOFF = Backoff("ns", "Deployment/app", "argocd")


class Clock:
    now = 0

    def __call__(self):
        return self.now


def test_only_undoings_within_the_window_start_a_pause():
    clock = Clock()
    backoffs, started = Backoffs(limit=3, seconds=60, clock=clock), []
    for clock.now in (0, 40, 80, 90, 91):
        started.append(backoffs.count("app", BACKOFF))
    assert started == [False, False, False, True, False]
    assert (backoffs.is_paused("app"), backoffs.is_paused("other"), backoffs.current()) == (True, False, [BACKOFF])


def test_each_pause_doubles_up_to_six_hours_and_forgetting_starts_over():
    clock = Clock()
    backoffs = Backoffs(limit=1, seconds=60, clock=clock)

    def pause_lasts(minutes):
        assert backoffs.count("app", BACKOFF)
        clock.now += minutes * 60
        early = backoffs.end_expired()
        clock.now += 1
        return (early, backoffs.end_expired()) == ([], ["app"])

    assert all(map(pause_lasts, [10, 20, 40, 80, 160, 320, 360, 360]))
    backoffs.forget("app")
    assert pause_lasts(10)
    backoffs.count("app", BACKOFF)
    backoffs.clear()
    assert pause_lasts(10)


def test_a_loop_that_stops_beating_fails_the_liveness_probe():
    clock = Clock()
    heartbeat, sent = Heartbeat(clock), []
    application = Application(None, None, {"/healthz": heartbeat.is_healthy})

    async def send(message):
        sent.append(message)

    def status_at(seconds):
        clock.now = seconds
        asyncio.run(application({"scheme": "http", "path": "/healthz"}, None, send))
        return sent[-2]["status"]

    assert (status_at(170), status_at(190)) == (200, 503)
    heartbeat.beat()
    assert status_at(200) == 200


def test_a_term_that_fails_to_begin_leaves_no_watch_of_pods_behind(monkeypatch):
    manager, watch, stopped = Mock(), Mock(), threading.Event()
    manager.client.list.side_effect = OSError("the records cannot be read")

    def stop():
        manager.election.is_leader = False
        stopped.set()

    watch.return_value.stop = stop
    monkeypatch.setattr("opfit.controller.reconciling.pod_watch.Watch", watch)
    Leader(manager, [])
    assert stopped.wait(30)
