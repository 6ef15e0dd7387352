"""Receipts."""


def send_receipt(server, address, order):
    server.send(address, f"Thank you for order {order}.")
