"""Charging a card."""


def charge(gateway, order, cents):
    return gateway.charge(cents, key=f"order-{order}")
