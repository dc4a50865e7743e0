"""A dbt project in git: checked out, parsed, compiled, typed and fingerprinted."""
