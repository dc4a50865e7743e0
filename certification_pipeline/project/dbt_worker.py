"""The dbt process: answers one JSON line for each that it reads.

`dbt compile` gives up at the first model that fails, and cannot pause between parsing and
compiling, where the warehouse's permissions are checked. So this drives dbt's compiler itself.
It may run in another Python environment, and imports nothing from this package.
"""

import gc
import json
import os
import queue
import sys
import threading
from contextlib import nullcontext
from typing import Any, TextIO

# `--full-refresh` is not enough: `full_refresh: false` defeats it, and it still needs a connection.
_FULL_REFRESH = {"is_incremental": False, "should_full_refresh": True}


class Worker:
    manifest: Any = None

    def invoke(self, arguments: list[str]) -> dict[str, Any]:
        from dbt.cli.main import dbtRunner

        outcome = dbtRunner().invoke(arguments)
        if not outcome.success:
            return _failure(outcome.exception)
        if arguments[0] == "parse":
            self.manifest = outcome.result
            for node in self.manifest.nodes.values():  # dbt keeps a file's byte-order mark
                node.raw_code = node.raw_code.removeprefix("\ufeff")
            for macro in self.manifest.macros.values():
                if macro.name in _FULL_REFRESH:
                    body = "{{ return(" + str(_FULL_REFRESH[macro.name]) + ") }}"
                    macro.macro_sql = "{% macro " + macro.name + "() %}" + body + "{% endmacro %}"
        gc.freeze()
        gc.enable()
        return {}

    def compile(self, unique_id: str, connection: dict[str, Any] | None) -> dict[str, Any]:
        from dbt.adapters.factory import get_adapter_by_type
        from dbt.compilation import Compiler

        adapter: Any = get_adapter_by_type(self.manifest.metadata.adapter_type)
        node = self.manifest.nodes[unique_id]
        try:
            if connect := connection is not None:
                output = {key: value for key, value in connection.items() if key != "threads"}
                adapter.config.credentials = adapter.config._credentials_from_profile(
                    output, "", ""
                )
            with adapter.connection_named(unique_id, node) if connect else nullcontext():
                node = Compiler(adapter.config).compile_node(node, self.manifest, {}, write=False)
        except Exception as error:
            return _failure(error)
        return {"sql": node.compiled_code}


def _failure(error: BaseException | None) -> dict[str, Any]:
    return {"error": str(error), "classes": [kind.__name__ for kind in type(error).__mro__]}


def _read_requests(requests: "queue.Queue[str]") -> None:
    for line in sys.stdin:
        requests.put(line)
    os._exit(0)  # whoever started this is gone, so stop even in the middle of a query


def main(answers: TextIO) -> None:
    requests: queue.Queue[str] = queue.Queue()
    threading.Thread(target=_read_requests, args=(requests,), daemon=True).start()
    gc.disable()  # importing and parsing allocate much and free little
    import dbt.cli.main  # noqa: F401 (loads while the first request is being prepared)

    worker = Worker()
    while True:
        request = json.loads(requests.get())
        answer = getattr(worker, request.pop("do"))(**request)
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    channel = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # a macro's `print` must not be taken for an answer
    main(channel)
