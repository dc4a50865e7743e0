"""Which models are nearest to a certificate, and what each lacks."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from certification_pipeline.render.plain import table
from certification_pipeline.report import Result

_SHOWN = 10


def ranking(results: Sequence[Result], ignoring: Collection[str] = ()) -> Iterator[str]:
    lacks = {result.name or result.subject: _lacks(result, ignoring) for result in results}
    order = sorted(lacks, key=lambda name: (len(lacks[name]), lacks[name].total(), name))
    ready = sum(not lacking for lacking in lacks.values())
    yield f"{ready:,} of {len(lacks):,} models meet the static standards. The nearest:"
    yield ""
    yield from table(["", name, _in_words(lacks[name])] for name in order[:_SHOWN])
    if common := Counter(rule for lacking in lacks.values() for rule in lacking).most_common():
        yield from ("", "Models held back, by rule:", "")
        yield from (f"  {count:>5,}  {rule}" for rule, count in common)
    yield from ("", "Next:")
    if any(finding.fix for result in results for finding in result.findings):
        owner = " --owner EMAIL" * any("owner" in lacking for lacking in lacks.values())
        yield f"  certify fix{owner}    writes the columns, types, contracts and grains"
    if lacks[order[0]]:
        yield f"  certify check {order[0]}    says what to change, and where"
    yield "  certify doctor    tests the warehouse and the catalog"
    yield f"  certify run {order[0]}    certifies it, once it and the policy are on the branch"


def _in_words(lacking: Counter[str]) -> str:
    each = (rule if count == 1 else f"{rule} ({count})" for rule, count in lacking.items())
    return f"lacks {', '.join(each)}" if lacking else "ready for the other gates"


def _lacks(result: Result, ignoring: Collection[str]) -> Counter[str]:
    errors = Counter(e.rule for gate in result.gates for e in gate.errors if e.rule not in ignoring)
    doubts = (gate.reason_code for gate in result.gates if gate.status == "inconclusive")
    return errors + Counter(filter(None, doubts))
