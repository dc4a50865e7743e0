- id: certify
  name: certify dbt models
  description: The static and catalog gates, on the models that differ from HEAD.
  entry: certify check --changed-since HEAD --gate static --gate catalog
  language: python
  files: \.(sql|ya?ml|md|py)$
  pass_filenames: false

- id: certify-sql
  name: certify plain SQL
  description: The catalog gate on SQL files. Give it `files`, and `args` for --dialect and --catalog.
  entry: certify sql
  language: python
  files: \.sql$
  require_serial: true
