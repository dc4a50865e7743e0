shop:
  target: prod
  outputs:
    prod: {type: duckdb, path: prod.duckdb}
