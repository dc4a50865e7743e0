from certification_pipeline_tests.ledger.conftest import postgres, url  # noqa: F401
