"""Keeps every test, and every process that it starts, on this machine and off its credentials."""

import gc
import ipaddress
import os
import re
import signal
import socket
import tempfile

import pytest

SERVICES = "ANTHROPIC_|CERTIFY_|CLOUDSDK_|DAGSTER_|DATAHUB_|DBT_|GCLOUD_|GIT_|GITHUB_|GOOGLE_"

for name in list(os.environ):
    if re.match(SERVICES, name):
        del os.environ[name]

if "TESTS_HOME" not in os.environ:  # workers inherit it, and so share one warm dbt process
    _home = tempfile.TemporaryDirectory(prefix="certify-tests-home-")
    os.environ["TESTS_HOME"] = _home.name
os.environ.setdefault("XDG_CACHE_HOME", os.path.expanduser("~/.cache"))  # noqa: PTH111
os.environ.pop("XDG_CONFIG_HOME", None)
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # without bytecode, each subprocess starts slowly
os.environ.update(
    HOME=os.environ["TESTS_HOME"],
    XDG_RUNTIME_DIR=os.environ["TESTS_HOME"],  # the warm dbt process ends when its socket goes
    DAGSTER_DISABLE_TELEMETRY="1",
    DATAHUB_TELEMETRY_ENABLED="false",
    DBT_SEND_ANONYMOUS_USAGE_STATS="false",
    DO_NOT_TRACK="1",
    NO_PROXY="127.0.0.1,localhost",
    no_proxy="127.0.0.1,localhost",
    NO_GCE_CHECK="true",
    GIT_CONFIG_NOSYSTEM="1",
    GIT_AUTHOR_NAME="Test Author",
    GIT_AUTHOR_EMAIL="author@example.com",
    GIT_COMMITTER_NAME="Test Author",
    GIT_COMMITTER_EMAIL="author@example.com",
)

gc.set_threshold(50_000)

# Some tests press Ctrl-C, which a shell makes its background jobs ignore.
signal.signal(signal.SIGINT, signal.default_int_handler)

_connect = socket.socket.connect


def _connect_to_loopback_only(self, address):
    if self.family in (socket.AF_INET, socket.AF_INET6):
        host = address[0]
        if host != "localhost" and not ipaddress.ip_address(host).is_loopback:
            raise AssertionError(f"a test tried to reach {host}")
    return _connect(self, address)


socket.socket.connect = _connect_to_loopback_only


@pytest.hookimpl(wrapper=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, since some tests wait for a daemon or for a time limit."""
    return (yield) + 1


def pytest_collection_modifyitems(items):
    """The longest files go first and short ones last, so that the workers end together."""
    longest = {
        "test_daemon.py",
        "test_manual.py",
        "test_sample_project.py",
        "test_reconciliation.py",
    }
    short = {"catalogs", "compare", "ledger", "released", "sql"}
    items.sort(key=lambda item: (item.path.name not in longest, item.path.parent.name in short))


def pytest_collection_finish():
    gc.collect()
    gc.freeze()  # or each full collection walks every library that any test imports


@pytest.fixture(autouse=True)
def _live_tests_may_leave_the_machine(request, monkeypatch):
    if request.node.get_closest_marker("live"):
        monkeypatch.setattr(socket.socket, "connect", _connect)
