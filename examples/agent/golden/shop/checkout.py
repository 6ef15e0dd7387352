"""What a basket costs."""

from shop.money import share


def total(prices, discount=0):
    return sum(prices) - share(sum(prices), discount)
