"""What the web front end calls."""

from shop.checkout import total


def quote(prices):
    return {"total": total(prices)} if prices else {"error": "the basket is empty"}
