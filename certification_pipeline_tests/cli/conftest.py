from certification_pipeline_tests.pipeline.conftest import shop  # noqa: F401
