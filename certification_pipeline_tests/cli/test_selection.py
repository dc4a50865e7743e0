"""dbt's selectors, and `status --exposure`."""

from dataclasses import replace

import pytest

from certification_pipeline.errors import InputError
from certification_pipeline.project import sketch
from certification_pipeline.project.nodes import Exposure, Relation
from certification_pipeline_tests.gates.catalog.checking import model, node, project_of
from certification_pipeline_tests.shop import CLIENTS, ORDERS, YAML
from certification_pipeline_tests.support import write


def mart(name, sql, **more):
    return model(name, sql, path=f"marts/{name}.sql", fqn=("p", "marts", name), **more)


PROJECT = project_of(
    replace(node("raw"), unique_id="source.p.bank.raw", name="bank.raw"),
    model("stg", "", parents=("source.p.bank.raw",), tags=("daily",)),
    mart("dim", "", config={"group": "sales"}),
    mart("fct", "{stg} {dim}", tags=("daily", "fees"), config={"group": "billing"}),
    replace(mart("rpt", "{fct}", tags=("fees",)), relation=Relation("p", "d", "Fee Report")),
    exposures=(Exposure("exposure.p.close", "close", parents=("fct",)),),
)


@pytest.mark.parametrize(
    ("selector", "meant"),
    [
        ("tag:fees", "fct rpt"),
        ("group:sales", "dim"),
        ("tag:fees,group:billing", "fct"),
        ("group:sales tag:fees", "dim fct rpt"),
        ("+rpt", "dim fct rpt stg"),
        ("1+rpt", "fct rpt"),
        ("stg+1", "fct stg"),
        ("@dim", "dim fct rpt stg"),
        ("source:bank+", "fct rpt stg"),
        ("+exposure:close", "dim fct stg"),
        ("1+exposure:close", "fct"),
        ("fee report", "rpt"),
        ('"p"."d"."Fee Report"', "rpt"),
        ("d.fct", "fct"),
        ("p.marts.f*", "fct"),
    ],
)
def test_a_selector_means_the_same_in_the_project_and_in_the_ledgers_sketch(selector, meant):
    for project in PROJECT, sketch.decode(sketch.encode(PROJECT)):
        assert [each.name for each in project.select([selector])] == meant.split()


def test_a_search_keeps_to_the_policy_unless_it_finds_nothing_there():
    assert [m.name for m in PROJECT.select(["tag:daily", "+stg"], ["marts"])] == ["fct", "stg"]


@pytest.mark.parametrize(
    ("selector", "cause"),
    [("tags:fees", "Did you mean `tag:`"), ("tag:x", "No model"), ("+", "No model"), ("", "No m")],
)
def test_a_selector_that_means_nothing_is_refused(selector, cause):
    with pytest.raises(InputError, match=cause):
        PROJECT.select([selector])


EXPOSURES = """\
exposures:
  - name: month_end
    type: dashboard
    owner: {email: finance@example.com}
    depends_on: ["ref('fct_orders')", "ref('dim_clients')", "ref('stg_clients')"]
  - {name: raw, type: ml, owner: {name: Lab}, depends_on: ["source('raw', 'orders')"]}
"""


def test_an_exposure_can_be_used_while_all_that_it_reads_is_certified(shop):
    write(shop.folder, {"models/exposures.yml": EXPOSURES})
    shop.commit(YAML, "    config:\n", "    config:\n      tags: [crm]\n      alias: clients\n")
    shop.execute("alter table dim_clients rename to clients")

    def asked(name="month_end"):
        done = shop.certify("status", "--exposure", name)
        return done.exit_code, *(done.stdout or done.stderr).splitlines()[:2]

    assert asked()[::2] == (1, "In the way: dim_clients, fct_orders.")
    shop.answer("run", "+exposure:month_end")
    assert asked() == (
        0,
        "month_end can be used: the 2 models under the policy that it reads are certified.",
        "It also reads stg_clients, which no certificate covers.",
    )
    assert shop.certify("hold", "tag:crm", "--reason", "Month end.").exit_code == 0
    assert shop.labels("main.clients", "int_orders+") == {CLIENTS: "held", ORDERS: "certified"}
    assert asked()[:2] == (
        1,
        "month_end cannot be used: 1 of the 2 models under the policy that it reads is not"
        " certified.",
    )
    answer = shop.answer("status", "--exposure", "raw", exit_code=1)
    assert (answer["models"], answer["other_parents"]) == ([], ["source.shop.raw.orders"])
    assert asked("month_ned") == (
        2,
        "The branch has no exposure `month_ned`. Did you mean `month_end`?",
    )
