load_from:
  - python_module:
      module_name: certification_pipeline.definitions
      location_name: certification
