"""An export, read as an auditor reads it."""

import csv
import html
import re

from certification_pipeline_tests.commands import invoke


def words(markup):
    return " ".join(html.unescape(re.sub(r"(?s)<style>.*?</style>|<[^>]+>", " ", markup)).split())


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


class Pack:
    def __init__(self, story, folder, *options, exit_code=0):
        done = invoke("audit", "--ledger", story.url, "--output", folder, *options)
        assert done.exit_code == exit_code, done
        self.folder, self.index = folder, (folder / "index.html").read_text()
        self.timeline, self.runs = rows(folder / "timeline.csv"), rows(folder / "runs.csv")

    def path(self, result):
        return next(run["page"] for run in self.runs if run["run_id"] == result.run_id)

    def page(self, result):
        return (self.folder / self.path(result)).read_text()

    def top(self, result):
        return words(self.page(result).partition("<table")[0])

    def period(self, name="2026-01"):
        """Reached by its link on the index."""
        link = re.search(f'href="([^"]+)">{re.escape(html.escape(name))}<', self.index)
        return (self.folder / link[1]).read_text()
