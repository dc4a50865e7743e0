"""`certify sql --fix`: triage for a plain SQL file, whose patch may touch only that file."""

from collections.abc import Callable, Mapping
from pathlib import Path

from certification_pipeline.gates.catalog import SqlChecker
from certification_pipeline.pipeline.sql import check_texts
from certification_pipeline.pipeline.triage import datahub_url
from certification_pipeline.pipeline.triage.failure import standards
from certification_pipeline.project.git import Repository
from certification_pipeline.report import Report, Result
from certification_pipeline.report.triage import Triage
from certification_pipeline.settings import Settings
from certification_pipeline.triage import agent, rules
from certification_pipeline.triage.case import Case
from certification_pipeline.triage.verification import Version, Workbench, verified

_BYTE_ORDER_MARK = "\ufeff"


def propose_fixes(settings: Settings, checker: SqlChecker, report: Report) -> Report:
    return Report(
        results=tuple(
            result.model_copy(update={"triage": _triage(settings, checker, result)})
            if result.verdict != "passed"
            else result
            for result in report.results
        )
    )


def _triage(settings: Settings, checker: SqlChecker, result: Result) -> Triage:
    if result.verdict != "failed":
        case = Case(result=result)
        return rules.decide(case) or agent.not_triaged(case, "there is no error to mend")
    file = Path(result.subject).resolve()
    path, text = _name_in_patches(file), file.read_bytes().decode()
    gates = [
        gate.model_copy(
            update={"findings": [f.model_copy(update={"path": path}) for f in gate.findings]}
        )
        for gate in result.gates
    ]
    case = Case(
        result=result.model_copy(update={"gates": gates}),
        files={path: text},
        standards=standards(checker.policy, {}),
    )
    policy = checker.policy.triage
    answer = rules.decide(case) or agent.consult(case, policy, datahub_url(settings)).triage
    if not answer.proposed_patch:
        return answer

    def rehearse(files: Mapping[str, str], approve: Callable[[Version], None]) -> list[Result]:
        sql = files[path].removeprefix(_BYTE_ORDER_MARK)
        approve(Version(sql))
        return list(check_texts(checker, {result.subject: sql}).report.results)

    failing = Version(text.removeprefix(_BYTE_ORDER_MARK))
    bench = Workbench(
        {path: text},
        {},
        policy.max_patch_lines,
        checker.dialect,
        failing,
        lambda: None,
        rehearse,
        is_template=False,
    )
    return verified(answer, case, bench)


def _name_in_patches(file: Path) -> str:
    if repository := Repository.holding(file.parent):
        return repository.prefix + file.name
    here = Path.cwd().resolve()
    return file.relative_to(here).as_posix() if file.is_relative_to(here) else file.name
