"""Everything with side effects or a price: planning runs, calling targets, keeping records."""
