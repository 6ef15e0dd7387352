- id: with-tax
  input: >-
    Add `with_tax(cents, percent)` to shop/money.py, which returns `cents + share(cents, percent)`.
  expected:
    test_commands:
      - "{python} -m unittest tests.test_tax"
      - "{python} -m unittest tests.test_money"

- id: free-shipping
  input: >-
    Add `ships_free(prices)` to shop/checkout.py, which returns `total(prices) >= 5000`.
  expected:
    test_commands:
      - "{python} -m unittest tests.test_shipping"
