"""Promise 7 in any order of events, against a model that is that promise's text."""

import tempfile
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
)

from certification_pipeline.ledger import Ledger
from certification_pipeline.publish import publish
from certification_pipeline.report import AppliedWaiver, Finding, GateResult
from certification_pipeline.settings import Settings
from certification_pipeline_tests.fakes.datahub import DataHub, dataset_urn, table, tags
from certification_pipeline_tests.ledger.story import Story, uid

MODELS = ("fct_fees", "rpt_fees")
models = st.sampled_from(MODELS)
verdicts = st.sampled_from(["certified", "certified", "waived", "failed", "inconclusive"])
picks = st.integers(0, 5)


@dataclass
class SeenHead:
    at: datetime
    commit: str
    code: dict | None
    """Each model's fingerprint. None if the head does not parse."""


@dataclass
class Verdict:
    model: str
    fingerprint: str
    started_at: datetime
    good_until: datetime | None
    """None for a failure."""


class Reference:
    def __init__(self):
        self.sightings, self.verdicts, self.held = [], [], set()

    def is_labelled(self, model, now):
        head = max(self.sightings, key=lambda sighting: sighting.at).code
        if head is None or model not in head or model in self.held:
            return False
        others = [s.at for s in self.sightings if s.code and s.code.get(model) != head[model]]
        counting = [
            run
            for run in self.verdicts
            if (run.model, run.fingerprint) == (model, head[model])
            and all(run.started_at > seen for seen in others)
        ]
        latest = max(counting, key=lambda run: run.started_at, default=None)
        return bool(latest and latest.good_until and now < latest.good_until)


class Deployment(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.story = Story(f"sqlite:///{self.folder.name}/ledger.db")
        self.hub = DataHub(
            [r for model in MODELS for r in table(f"prod.marts.{model}", globalTags=tags("gold"))]
        ).__enter__()
        self.reference = Reference()
        self.commits = []
        self.parsing, self.running = [], []

    def teardown(self):
        try:
            if self.commits:
                self.publish_and_compare()
        finally:
            self.story.ledger.close()
            self.folder.cleanup()
            self.hub.__exit__()

    # The branch

    @initialize()
    def certify_the_first_commit(self):
        self.push({"stg_rates": "a", "fct_fees": "a", "rpt_fees": "a"}, "at once")
        for model in MODELS:
            self.run(model, "certified")

    seen = st.sampled_from(["at once", "at once", "slowly", "never"])

    @rule(model=st.sampled_from([*MODELS, "stg_rates"]), to=st.sampled_from("ab-"), seen=seen)
    def merge(self, model, to, seen):
        code = next(code for _, code in reversed(self.commits) if code) | {model: to}
        self.push({k: v for k, v in code.items() if v != "-" or k == "stg_rates"}, seen)

    @rule(seen=seen, by_force=st.booleans())
    def revert(self, seen, by_force):
        commit, code = self.commits[-2:][0]
        self.push(code, seen, commit if by_force else None)

    @rule(seen=seen)
    def break_the_head(self, seen):
        self.push(None, seen)

    def push(self, code, seen, commit=None):
        self.commits.append((commit or self.story.new_commit(), code))
        if seen == "at once":
            self.look()
        elif seen == "slowly":
            self.parsing.append(SeenHead(self.story.tick(), *self.commits[-1]))

    @rule()
    def look(self):
        self.record(SeenHead(self.story.tick(), *self.commits[-1]))

    @precondition(lambda self: self.parsing)
    @rule(pick=picks)
    def finish_a_slow_parse(self, pick):
        self.record(self.parsing.pop(pick % len(self.parsing)))

    def record(self, sighting):
        self.reference.sightings.append(sighting)
        if self.story.ledger.confirm_head(sighting.commit, sighting.at):
            return
        if sighting.code:
            self.story.head(sighting.at, sighting.commit, **sighting.code)
        else:
            self.story.ledger.record_unparsed_head(sighting.commit, sighting.at, "Bad YAML.")

    # Runs

    @rule(model=models, mode=st.sampled_from(["certification", "certification", "rehearsal"]))
    def start_a_slow_run(self, model, mode):
        self.look()
        commit, code = self.commits[-1]
        if model in (code or ()):
            run = self.story.start(model, mode=mode, commit=commit, fingerprint=code[model])
            self.running.append(run)

    @precondition(lambda self: self.running)
    @rule(pick=picks, verdict=verdicts)
    def finish_a_slow_run(self, pick, verdict):
        run, gates = self.running.pop(pick % len(self.running)), None
        if run["mode"] == "rehearsal":
            self.story.finish(run, "failed" if verdict == "failed" else "passed")
            return
        last_day = self.story.time.date() + timedelta(days=3)
        if verdict == "waived":
            waiver = AppliedWaiver(reason="Soon.", approver="ann", expires=last_day)
            waived = Finding(rule="owner", severity="warning", message="None.", waiver=waiver)
            gates = [GateResult.judge("static", [waived])]
        self.story.finish(run, "certified" if gates else verdict, gates)
        ends = {
            "certified": self.story.time + timedelta(days=30),
            "waived": datetime.combine(last_day + timedelta(days=1), time(), UTC),
            "failed": None,
        }
        if verdict in ends:
            self.reference.verdicts.append(
                Verdict(run["name"], run["fingerprint"], run["started_at"], ends[verdict])
            )

    @rule(model=models, verdict=verdicts)
    def run(self, model, verdict):
        before = len(self.running)
        self.start_a_slow_run(model, "certification")
        if self.running[before:]:
            self.finish_a_slow_run(before, verdict)

    @rule()
    def crash(self):
        self.parsing, self.running = [], []
        self.story.ledger.close()
        self.story.ledger = Ledger(self.story.url, clock=self.story.tick)

    # People and time

    @rule(model=models)
    def hold_or_release(self, model):
        act = self.story.ledger.release if model in self.reference.held else self.story.ledger.hold
        act(uid(model), "ann", "Month end.")
        self.reference.held ^= {model}

    @rule(days=st.sampled_from([1, 4, 27]))
    def wait(self, days):
        self.story.wait(days=days, hours=1)  # never so near an expiry that a step straddles it

    # DataHub

    @rule(model=models, tagged=st.booleans())
    def edit_the_tags_by_hand(self, model, tagged):
        held = tags("gold", "Certified") if tagged else tags("gold")
        self.hub.add(table(f"prod.marts.{model}", globalTags=held))

    @rule(outage=st.sampled_from(["forbidden", "login_page", "forgetful"]), after=st.integers(0, 2))
    def publish_into_an_outage(self, outage, after):
        self.hub.fail(outage, after, only="ingestProposalBatch")
        publish(self.story.ledger, Settings(catalog=self.hub.url))
        self.hub.recover()

    @rule()
    def publish_and_compare(self):
        assert publish(self.story.ledger, Settings(catalog=self.hub.url)).complete
        for model in MODELS:
            dataset = dataset_urn(f"prod.marts.{model}")
            labelled = self.reference.is_labelled(model, self.story.time)
            assert self.hub.tags(dataset) == (["gold", "Certified"] if labelled else ["gold"])
            assert (self.hub.health(dataset).get("certified") == "SUCCESS") == labelled

    @invariant()
    def the_label_is_the_references(self):
        for model in MODELS:
            labelled = self.reference.is_labelled(model, self.story.time)
            assert (self.story.code(model) == "certified") == labelled


TestDeployment = Deployment.TestCase
TestDeployment.settings = settings(
    max_examples=15,
    stateful_step_count=30,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
