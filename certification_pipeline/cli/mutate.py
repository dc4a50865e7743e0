from certification_pipeline.cli.review import mutate as mutate
