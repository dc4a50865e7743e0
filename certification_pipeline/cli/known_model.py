"""The one model that `history`, `hold` and `release` are about."""

from certification_pipeline import heads
from certification_pipeline.errors import InputError
from certification_pipeline.ledger import Ledger
from certification_pipeline.ledger.selection import known_models, select_one
from certification_pipeline.settings import Settings
from certification_pipeline.standing import ModelState


def known_model(settings: Settings, ledger: Ledger, selector: str) -> ModelState:
    """Looks at the branch only for a name that is new, so a hold needs neither git nor dbt."""
    try:
        return select_one(known_models(ledger), selector)
    except InputError:
        unseen = heads.observe(settings, ledger)
    known = known_models(ledger)
    if unseen and not known:
        raise InputError(f"The ledger {ledger.database.name} knows no model yet. {unseen}")
    return select_one(known, selector)
