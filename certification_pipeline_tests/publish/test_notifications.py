"""What owners hear through the webhook."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from certification_pipeline.publish import publish
from certification_pipeline.settings import Settings
from certification_pipeline_tests.audit.closing import close, find
from certification_pipeline_tests.ledger.story import uid

SECRET = "T0/B0/s3cret"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, body = self.server.answer
        if body == b"ok":
            self.server.texts.append(message["text"])
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def webhook(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.texts, server.answer = [], (200, b"ok")
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("CERTIFY_WEBHOOK_URL", f"http://127.0.0.1:{server.server_port}/{SECRET}")
        yield server
        server.shutdown()


@pytest.fixture
def heard(story, webhook, tmp_path):
    """What is new since the model's first certificate. It publishes twice, to hear any repeat."""

    def heard(**options):
        webhook.texts.clear()
        for _ in range(2):
            assert publish(story.ledger, Settings(project_dir=tmp_path), **options).complete
        assert len(webhook.texts) <= 1
        return "".join(webhook.texts)

    story.run()
    assert heard() == ""
    return heard


def test_the_owner_hears_once_of_a_lapse_its_failure_and_its_mend(story, heard):
    story.head(fct_fees="b")
    assert heard().startswith("For finance-data\n\nfct_fees lost its label.\nIts code changed")
    story.run(verdict="failed", link="http://dagster.example/runs/2")
    assert heard().endswith("owner: None.\nhttp://dagster.example/runs/2")
    story.run(verdict="failed")
    assert heard() == ""
    story.run()
    assert "fct_fees is certified." in heard()
    story.run()
    assert heard() == ""


def test_an_expiry_is_news(story, heard):
    story.wait(days=30)
    assert "Its certificate expired" in heard()


def test_each_spell_of_inconclusive_runs_is_news_at_its_third(story, heard):
    for _ in range(2):
        texts = []
        for _ in range(4):
            story.run(verdict="inconclusive")
            texts.append(heard())
        assert [bool(text) for text in texts] == [False, False, True, False]
        assert "in 3 runs, and keeps its label meanwhile.\nDown." in texts[2]
        story.run()
        assert heard() == ""


def test_a_period_that_changes_or_is_reopened_is_news_even_with_no_label_to_lose(story, heard):
    january = close(story)
    assert heard() == ""
    find(story, january)
    assert "lost its label" in (text := heard()) and "since it was closed, in fee_usd" in text
    story.ledger.hold(uid("fct_fees"), "Ann", "Disputed.")
    find(story, january, "same")
    assert "has no period that is changed" in heard()
    find(story, january)
    assert "2026-01 has changed since it was closed" in heard()
    story.ledger.reopen("2026-01", [uid("fct_fees")], "Ann", "A late invoice.")
    assert "2026-01 was reopened by Ann: A late invoice." in heard()


def test_a_rehearsal_is_no_news(story, heard):
    story.run(verdict="failed", mode="rehearsal")
    assert heard() == ""


def test_news_of_a_failure_waits_only_a_while_for_triage(story, heard):
    story.run(verdict="failed")
    assert heard(await_triage=True) == ""
    story.wait(minutes=20)
    assert "lost its label" in heard(await_triage=True)


def test_users_text_stays_text(story, heard):
    story.ledger.hold(uid("fct_fees"), "<@U1>", "<!channel> @here\n<http://x.example|pay> & go")
    line = heard().splitlines()[3]
    assert "by &lt;@U1&gt;" in line
    assert line.endswith("&lt;!channel&gt; @\u200bhere &lt;http://x.example|pay&gt; &amp; go")


@pytest.mark.parametrize("answer", [(500, b"no"), (302, b""), (200, b"<html>Sign in")])
def test_an_undelivered_message_is_sent_later(story, webhook, heard, answer, tmp_path):
    story.head(fct_fees="b")
    webhook.answer = answer
    (line,) = publish(story.ledger, Settings(project_dir=tmp_path)).lines()
    assert "webhook_undelivered" in line and SECRET not in line
    webhook.answer = (200, b"ok")
    assert "lost its label" in heard()
