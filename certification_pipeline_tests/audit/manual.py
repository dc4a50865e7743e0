"""Ties each sentence of docs/auditors.md to the test that shows it to be true."""

import re

from certification_pipeline_tests.support import ROOT

TEXT = (ROOT / "docs" / "auditors.md").read_text()
TESTED = []


def says(*phrases):
    """For a test. Each phrase is a part of a sentence that it covers."""
    TESTED.extend(phrases)
    return lambda test: test


def sentences():
    """Of the paragraphs, the lists and the bodies of the tables."""
    prose = re.sub(r"(?s)```.*?```", "", TEXT)
    prose = re.sub(r"(?m)^#.*|^\|.*\n\|---.*", "", prose)
    return list(filter(None, re.split(r"\n|(?<=\.) (?!\|$)", prose, flags=re.M)))
