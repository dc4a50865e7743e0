"""Signs a close's record, and checks a signature, with `ssh-keygen`."""

import os
import posixpath
import re
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, Self

from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.policy import POLICY_FILE
from certification_pipeline.policy.loading import parse_policy
from certification_pipeline.project.git import Repository
from certification_pipeline.reasons import Reason
from certification_pipeline.report.periods import NAMESPACE, Signature


class Signer(NamedTuple):
    names: frozenset[str] = frozenset()
    """Empty if the signature is not a listed key's, or is not of this text."""
    key: str = ""


@dataclass(frozen=True)
class Signers:
    """The file that `close.signers` names, as one commit has it."""

    path: str
    text: str
    commit: str

    @classmethod
    def at(cls, repository: Repository, commit: str) -> Self | None:
        policy = repository.read(commit, POLICY_FILE)
        if not (policy and (path := parse_policy(policy).close.signers)):
            return None
        if (content := repository.read(commit, posixpath.normpath(path))) is None:
            raise InputError(
                f"`close.signers` names {path}, which the dbt project does not have at "
                f"{commit[:8]}. Commit it to the policy's branch."
            )
        try:
            return cls(path, "\n".join([*content.decode("utf-8-sig").splitlines(), ""]), commit)
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None

    def sign(self, text: str, key: Path, now: datetime) -> Signature | None:
        """None if the key is not one of theirs. `ssh-keygen` asks for a passphrase itself."""
        with TemporaryDirectory() as folder:
            record = Path(folder, "close.json")
            record.write_bytes(text.encode())
            done = _ssh_keygen("sign", "-q", "-n", NAMESPACE, "-f", key_file(key), record)
            if done.returncode:
                said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
                raise InputError(
                    f"Cannot sign with {key}. Is it a private SSH key that only you can read? "
                    f"`ssh-keygen` says: {said}"
                )
            armored = Path(f"{record}.sig").read_text()
        names, fingerprint = self.signer_of(text, armored, now)
        if not names:
            return None
        about = {"signers": self.text, "commit": self.commit}
        return Signature(by=min(names), key=fingerprint, at=now, armored=armored, **about)

    def signer_of(self, text: str, armored: str, at: datetime) -> Signer:
        with TemporaryDirectory() as folder:
            signers, signature = Path(folder, "allowed_signers"), Path(folder, "close.sig")
            signers.write_bytes(self.text.encode())
            signature.write_bytes(armored.encode())
            time = f"-Overify-time={at.astimezone(UTC):%Y%m%d%H%M%S}"
            given = ("-f", signers, "-s", signature, time)
            names = _ssh_keygen("find-principals", *given).stdout.decode().splitlines()
            for name in names:
                done = _ssh_keygen("verify", *given, "-n", NAMESPACE, "-I", name, stdin=text)
                if not done.returncode and (key := re.search(rb"SHA256:\S+$", done.stdout.strip())):
                    return Signer(frozenset(names), key[0].decode())
        return Signer()

    def refusal(self, key: Path) -> str:
        return (
            f"The key {key} may not sign: {self.path} at {self.commit[:8]}, the branch's head, "
            f"does not allow it now in the namespace `{NAMESPACE}`."
        )


def is_genuine(signature: Signature, text: str, repository: Repository, head: str) -> bool:
    """Git says who could sign at the time, since whoever can edit the ledger can edit its copy."""
    was_the_branchs = repository.ask(
        "merge-base", "--is-ancestor", "--end-of-options", signature.commit, head
    )
    with suppress(InputError):
        if signers := Signers.at(repository, head if was_the_branchs is None else signature.commit):
            signer = signers.signer_of(text, signature.armored, signature.at)
            return signature.by in signer.names and signature.key == signer.key
    return False


def key_file(key: Path) -> Path:
    if not (path := key.expanduser().absolute()).is_file():
        raise InputError(f"--key {key} is not a file.")
    return path


def _ssh_keygen(
    *arguments: str | Path, stdin: str | None = None
) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(
            ["ssh-keygen", "-Y", *arguments],
            input=None if stdin is None else stdin.encode(),
            capture_output=True,
            env=os.environ | {"TZ": "UTC"},
        )
    except OSError as error:
        raise Inconclusive(
            Reason.NO_SSH_KEYGEN, f"Cannot run `ssh-keygen`: {error.strerror}."
        ) from error
