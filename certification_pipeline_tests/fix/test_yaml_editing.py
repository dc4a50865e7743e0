import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from certification_pipeline.pipeline.fix.yaml_editing import Unwritable, content_of, rewritten

# In each case, a line that starts with `+` is added, and one that starts with `<` goes.
CASES = {
    "comments stay with what they are about": """\
 models:  # ours
   # The first.
   - name: 'a'   # quoted
     description: >
       Folded
       text.

     columns:
+      - name: first
       # About b.
       - name: "b"
+        data_type: decimal(18,2)
         data_tests:
           - unique
             # Twice a day.
+          - positive
+      - name: "no"

   # The second.
   - name: c
+
+  - name: d
""",
    "lists level with their keys, and four spaces": """\
 models:
 - name: a
   config:
       tags: [x]
+      contract:
+          enforced: true
+  columns:
+  - name: b
+    data_tests: [unique, not_null]
""",
    "flow style stays flow style": """\
 models:
<  - {name: grün, columns: [{name: b, data_tests: []}]}  # 💶
+  - {name: grün, columns: [{name: a}, {name: b, data_type: "decimal(9,2)", data_tests: [x]}]}  # 💶
""",
    "empty values are filled": """\
 models:
   - name: a
<    description:
+    description: "{{ doc('a') }}"
     config:  # none yet
+      meta:
+        owner: a@example.com
<    columns: []  # later
+    columns:  # later
+      - name: b
""",
    "blank lines that a text keeps are its own": """\
 a: |+
   Kept.

+b: 1
 c: 2
""",
    "an anchor is edited where its aliases all want that": """\
 a:
   - &id
     name: id
+    data_type: integer
 b:
   - *id
   - <<: *id
     name: other
""",
    "an alias gets keys of its own": """\
 a: &meta {name: m, owner: x}
<b: *meta  # shared
+b:
+  <<: *meta  # shared
+  grain: [id]
<c: [*meta]
+c: [{<<: *meta, grain: [id]}]
 d:
<  - *meta
+  - <<: *meta
+    owner: other
""",
    "an anchor keeps its value for its aliases": """\
<a: &meta
<  owner: x  # who
+a:
+  <<: &meta
+    owner: x  # who
+  grain: [id]
 b: *meta
""",
    "a shared list is written out where it must differ": """\
 a: &tests [unique]
<b: *tests
+b: [unique, not_null]
""",
    "a file with only comments": """\
 # Nothing yet.
+models:
+  - name: a
""",
}
SAVED = {
    "plain": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "unended": lambda text: text.removesuffix("\n"),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_only_what_is_wanted_is_written(case, save):
    before, after = (
        save("".join(line[1:] + "\n" for line in case.splitlines() if not line.startswith(other)))
        for other in "+<"
    )
    wanted = content_of(after, "a.yml")
    assert rewritten(before, wanted, "a.yml") == after
    assert rewritten(after, wanted, "a.yml") == after


def test_a_list_that_another_entry_shares_is_not_changed():
    with pytest.raises(Unwritable, match="&tests"):
        rewritten("a: &tests [x]\nb: *tests\n", {"a": ["x", "y"], "b": ["x"]}, "a.yml")


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.text(), st.text(), st.sampled_from([True, False, None]), st.sampled_from([2, 4]))
def test_any_text_is_written_as_itself_in_any_style(old, new, flow, indent):
    content = {"models": [{"name": "a", "description": old, "columns": [{"name": "b"}]}]}
    text = yaml.dump(content, default_flow_style=flow, indent=indent, allow_unicode=True, width=30)
    wanted = content_of(text, "a.yml")
    wanted["models"][0] |= {"meta": {"owner": new, "grain": [new]}}
    wanted["models"][0]["columns"].append({"name": "c", "description": new})
    assert yaml.safe_load(rewritten(text, wanted, "a.yml")) == wanted
