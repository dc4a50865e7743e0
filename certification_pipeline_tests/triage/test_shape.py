import pytest

from certification_pipeline.triage.patches import Rejected, apply, diff_of
from certification_pipeline.triage.shape import Shape, check_shape

FAILING = "with f as (select id, fee from fees where posted and fee > 0) select id, fee from f"


def check(after, *earlier):
    shapes = [Shape.of(sql, "bigquery") for sql in earlier or [FAILING]]
    check_shape(Shape.of(after, "bigquery"), shapes, ())


@pytest.mark.parametrize(
    ("after", "why"),
    [
        ("select 1", "output columns"),
        ("drop table fees", "same kind"),
        (f"create table x as {FAILING}", "same kind"),
        (FAILING.replace("posted and ", ""), "drops or changes the filter `posted in f`"),
        (FAILING.replace("fee > 0", "fee > 0 or true"), "drops or changes"),
        (FAILING.replace("from f", "from fees").replace("feesees", "fees"), "reads"),
        (f"{FAILING} union distinct (select 1, 2 limit 0)", "hiding"),
        (FAILING.replace("id, fee from fees", "id, abs(fee) fee from fees"), "ABS"),
        ("selec", "output columns|same kind"),
    ],
)
def test_it_must_stay_the_same_query(after, why):
    with pytest.raises(Rejected, match=why):
        check(after)


def test_a_part_of_the_failing_change_may_be_undone():
    certified = FAILING.replace("fee > 0", "fee > 0 and not voided").replace(
        "fee from fees", "fee + 1 fee from fees"
    )
    restored = FAILING.replace("fee > 0", "fee > 0 and not voided")
    with pytest.raises(Rejected, match="adds the filter"):
        check(restored)
    check(restored, FAILING, certified)


@pytest.mark.parametrize("text", ["a\nb\nc", "a\r\nb\r\nc\r\n", "\ufeffa\nb\n\x0cé\u2028\n"])
def test_a_file_is_patched_as_it_was_saved(text):
    after = text.replace("b", "B")
    assert apply(diff_of("m/é f.sql", text, after), {"m/é f.sql": text}, 2) == {"m/é f.sql": after}
