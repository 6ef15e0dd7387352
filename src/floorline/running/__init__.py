"""Everything with side effects or a price: calling targets and judges, and recording them."""
