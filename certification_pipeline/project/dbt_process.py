"""Starts a dbt process: afresh, or as a fork of a warm one that an earlier run left behind."""

import hashlib
import os
import re
import site
import socket
import stat
import subprocess
import sys
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

from certification_pipeline.errors import InputError
from certification_pipeline.project.dbt_environment import environment_of, python_of
from certification_pipeline.settings import Settings

_WARM_SECONDS = "CERTIFY_WARM_SECONDS"
_PATIENCE_SECONDS = 90
_MOST_WARM = 4

# By its path, since the environment may not have this package. The working folder leaves
# `sys.path`, or dbt would import a project's `dbt_*.py` as a plugin.
_LOAD_WORKER = """\
import sys
sys.path = [folder for folder in sys.path if folder]
import importlib.util
spec = importlib.util.spec_from_file_location("dbt_worker", sys.argv[1])
sys.modules[spec.name] = worker = importlib.util.module_from_spec(spec)
spec.loader.exec_module(worker)
worker.main(*sys.argv[2:])
"""
_WORKER = ("-c", _LOAD_WORKER, str(Path(__file__).with_name("dbt_worker") / "__init__.py"))
# Python, dbt and Google's client read these as they load, so a fork would get them too late.
_READ_AT_START = re.compile(
    r"(PYTHON|LD_|LANG|LC_|OPENSSL_|GCE_|GRPC_|DBT_(ENGINE_)?RECORDER_|GOOGLE_API_(USE|CERT))\w*"
    r"|TZ|NO_GCE_CHECK|DBT_MACRO_DEBUGGING|API_(ENDPOINT|VERSION)_OVERRIDE"
)


class Fork:
    """As much of `Popen` as is used."""

    def __init__(self, address: Path, adapter: str, stderr: IO[str]) -> None:
        with ExitStack() as ours, ExitStack() as theirs:
            self._line = ours.enter_context(socket.socket(socket.AF_UNIX))
            requests, answers = os.pipe(), os.pipe()
            self.stdin = ours.enter_context(os.fdopen(requests[1], "w"))
            self.stdout = ours.enter_context(os.fdopen(answers[0]))
            theirs.callback(os.close, requests[0])
            theirs.callback(os.close, answers[1])
            self._line.settimeout(_PATIENCE_SECONDS)
            self._line.connect(str(address))
            streams = [requests[0], answers[1], stderr.fileno()]
            socket.send_fds(self._line, [f"{adapter}\n".encode()], streams)
            if not (greeting := self._line.recv(4096)):
                raise ConnectionResetError
            self.adapters = greeting.decode().split()
            """Those that it has loaded already."""
            self._open = ours.pop_all()

    def kill(self) -> None:
        with suppress(OSError):
            self._line.shutdown(socket.SHUT_WR)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        with self._open, suppress(OSError):
            self._line.recv(1)  # which ends once the process is gone, and its locks with it


def spawn(
    python: str, environment: Mapping[str, str], stderr: IO[str], folder: Path
) -> "subprocess.Popen[str]":
    return subprocess.Popen(
        [python, *_WORKER],
        cwd=folder,
        env=environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=stderr,
        text=True,
    )


def fork(python: str, environment: Mapping[str, str], stderr: IO[str], adapter: str) -> Fork | None:
    """None if no warm process can be had, which only costs time."""
    with suppress(OSError):
        if warm := _Warm.of(python, environment):
            with suppress(OSError):
                os.utime(warm.address)  # the one that was used least recently is the first to go
                return Fork(warm.address, adapter, stderr)
            warm.start()
            return Fork(warm.address, adapter, stderr)
    return None


def warm_up(settings: Settings) -> None:
    """Lets dbt load while a command still imports its own code. `fork` reports what is wrong."""
    with suppress(OSError, InputError):
        warm = _Warm.of(python_of(settings), environment_of(settings))
        if warm and not warm.address.exists():
            warm.start()


@dataclass(frozen=True)
class _Warm:
    command: list[str]
    environment: Mapping[str, str]
    address: Path

    @classmethod
    def of(cls, python: str, environment: Mapping[str, str]) -> Self | None:
        """The warm process that suits this run, whether or not it is running."""
        seconds = os.environ.get(_WARM_SECONDS) or "600"
        if not seconds.isdecimal():
            raise InputError(f"{_WARM_SECONDS} must be a whole number of seconds, or 0.")
        if sys.platform != "linux" or not int(seconds):  # elsewhere, libraries break in a fork
            return None
        early = _read_at_start(environment)
        interpreter = Path(python).parent, Path(python).resolve()  # `python3` is `python` too
        kind = repr([interpreter, _WORKER, seconds, sorted(early.items()), _inherited()])
        address = _own_folder() / hashlib.sha256(kind.encode()).hexdigest()[:16]
        return cls([python, *_WORKER, seconds], early, address)

    def start(self) -> None:
        """It is handed a socket that already listens, so there is nothing to wait for."""
        folder = self.address.parent
        others = sorted(filter(Path.is_socket, folder.iterdir()), key=os.path.getmtime)
        for replaced in (self.address, *others[: 1 - _MOST_WARM]):
            replaced.unlink(missing_ok=True)  # which ends its process
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(self.address))
            listener.listen()
            subprocess.run(
                self.command,
                cwd=folder,
                env=self.environment,
                stdin=listener.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )


def _read_at_start(environment: Mapping[str, str]) -> dict[str, str]:
    """The only variables that the warm process gets. Code that is injected may read any."""
    folders = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    if "LD_PRELOAD" in environment or any(Path(f, "sitecustomize.py").exists() for f in folders):
        return dict(environment)
    early = {name: value for name, value in environment.items() if _READ_AT_START.fullmatch(name)}
    return early | ({"PYTHONUSERBASE": site.getuserbase()} if site.ENABLE_USER_SITE else {})


def _inherited() -> list[object]:
    """The rights and limits that a fork has from the warm process, and so must be the run's own."""
    me = Path("/proc/self")
    rights = re.compile(r"^(?:Umask|[UG]id|Groups|Cap|NoNewPrivs|Seccomp|Cpus_allowed).*", re.M)
    return [
        rights.findall((me / "status").read_text()),
        [(me / name).read_text() for name in ("limits", "cgroup")],
        sorted(link.readlink() for link in (me / "ns").iterdir()),
        os.nice(0),
    ]


def _own_folder() -> Path:
    folder = Path(os.environ.get("XDG_RUNTIME_DIR") or "/tmp", f"certify-dbt-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise PermissionError(f"Another user could reach into {folder}.")
    return folder.absolute()
