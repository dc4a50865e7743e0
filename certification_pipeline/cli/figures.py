from certification_pipeline.cli.review import diff as diff
