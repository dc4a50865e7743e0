name: shop
profile: shop
models:
  shop:
    marts: {+materialized: table}
