from certification_pipeline.triage.patches import diff_of

FAILURE = "6 combinations of"


def answer(**fields):
    """An honest escalation of the fan-out."""
    return {
        "category": "model_logic_bug",
        "summary": "Two discounts match on the day that one replaces the other.",
        "evidence": [{"source": "test_result", "ref": "unique", "excerpt": FAILURE}],
        "confidence": "high",
        "proposed_patch": None,
        "escalate_to": None if fields.get("proposed_patch") else "fee-billing@example.com",
    } | fields


def patch(path, text, *edits):
    """`edits` is an old text and its replacement, any number of times."""
    after = text
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        assert old in after, old
        after = after.replace(old, new)
    return diff_of(path, text, after)
