import os
import subprocess
import sys

import pytest

# In a new process, as pytest's own threads rule out forking.
SCRIPT = """
import os, sys
from certification_pipeline.pipeline.cores import spread
def work(number):
    if str(number) in sys.argv:
        os._exit(0)
    return number, os.getpid()
numbers, processes = zip(*spread(work, range(1000)))
print(numbers == tuple(range(1000)), os.getpid() in processes)
"""

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="it would not fork here"
)


def run(*fatal):
    return subprocess.run([sys.executable, "-c", SCRIPT, *fatal], capture_output=True, text=True)


def test_workers_do_the_work_and_its_order_is_kept():
    assert run().stdout == "True False\n"


def test_a_worker_that_dies_gives_an_error_and_no_partial_answer():
    done = run("500")
    assert (done.stdout, "BrokenProcessPool" in done.stderr) == ("", True)
