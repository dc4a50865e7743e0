"""How periods are closed."""

from pydantic import PositiveInt

from certification_pipeline.policy.base import Section, Text


class ClosePolicy(Section):
    signers: Text | None = None
    """An OpenSSH allowed_signers file in the dbt project. With it, a close must be signed."""
    max_bytes_billed: PositiveInt | None = None
    """The cap for closing or verifying one model. Null is the sandbox's cap."""
