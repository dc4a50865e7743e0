"""Reading SQL: parsing, name resolution, column lineage and redirecting a relation."""
