"""Damaged policies and patches. Trailers and SQL are fuzzed beside their own tests."""

import random
import re

import pytest
import yaml

from certification_pipeline.errors import InputError
from certification_pipeline.policy import Policy, default_policy, parse_policy
from certification_pipeline.triage import patches
from certification_pipeline_tests.support import ROOT

POLICY = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/policy.md").read_text(), re.DOTALL)[1]
YAML_NOISE = [
    *"[]{}:,-?#&*!|>'\"%\t\n\0\ufeff\udcff",
    *("", "  ", "&a ", "*a", "<<: ", "? ", "---\n", "off", "~", ".inf", "-1", "2026-02-30"),
    *("!!set ", "!!binary ", "!!int ", "!!bool ", "!!timestamp ", "!!omap ", "!!python/none "),
]
ODD_VALUES = [
    *(None, True, -1, 0, 10**30, float("nan"), float("inf"), b"\xff", "", " ", "(", "{", "{x}"),
    *("[", "**/[z-a]", "a{99999999999}", "../..", "/", "\0", [], [[]], [None], [""], {}, {1: 2}),
]


def damaged(draw, text, noise):
    pieces = re.findall(r"\w+|\W", text)
    for _ in range(draw.randint(1, 3)):
        at = draw.randrange(len(pieces))
        pieces[at : at + draw.randrange(3)] = [draw.choice([*noise, *draw.choices(pieces, k=9)])]
    return "".join(pieces)


def outcome(text):
    try:
        policy = parse_policy(text.encode(errors="surrogateescape"))
    except InputError as error:
        assert str(error).startswith("certification.yml"), text
        return "refused"
    # The ledger stores a run's policy as JSON.
    assert Policy.model_validate_json(policy.model_dump_json()) == policy, text
    return "read"


def test_a_damaged_policy_is_read_or_refused_by_name():
    draw = random.Random(8)
    outcomes = {outcome(damaged(draw, POLICY, YAML_NOISE)) for _ in range(3000)}
    assert outcomes == {"read", "refused"}


def with_one_odd_value(value):
    yield from ODD_VALUES
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from ({**value, key: odd} for odd in with_one_odd_value(inner))
    elif isinstance(value, list) and value:
        yield from ([odd] for odd in with_one_odd_value(value[0]))


def test_any_value_under_any_key_is_read_or_refused_by_name():
    every_key = default_policy().model_dump(mode="json") | yaml.safe_load(POLICY)["certification"]
    outcomes = {
        outcome(yaml.dump({"certification": {"applies_to": ["**"], key: odd}}, Dumper=yaml.CDumper))
        for key, value in every_key.items()
        for odd in with_one_odd_value(value)
    }
    assert outcomes == {"read", "refused"}


def test_a_damaged_patch_changes_only_its_file_or_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    files = {"models/a.sql": "select\n  fee,\n  dya\nfrom fees\n"}
    patch = patches.diff_of("models/a.sql", *files.values(), "select\n  fee,\n  day\nfrom fees\n")
    noise = [
        *'+-@ /\\"\t\r\n\0\udcff\ud800',
        *("@@", "+++ ", "--- ", "9999"),
        *("", "../", "/dev/null", "99", "\nnew file mode 120000\n", "\nGIT binary patch\n", patch),
        "diff --git a/models/a.sql b/b.sql\nrename from models/a.sql\nrename to b.sql\n",
    ]
    draw, applied = random.Random(8), 0
    for _ in range(150):
        try:
            changed = patches.apply(damaged(draw, patch, noise), files, most_lines=40)
        except patches.Rejected:
            continue
        assert changed.keys() == files.keys() and changed != files
        applied += 1
    assert 0 < applied < 150
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(patches.Rejected, match="limit of 200,000 bytes"):
        patches.apply(patch * 5000, files, most_lines=10**6)
