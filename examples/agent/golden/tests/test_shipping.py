import unittest

from shop import checkout


class Shipping(unittest.TestCase):
    def test_is_free_from_5000(self):
        self.assertTrue(checkout.ships_free([2500, 2500]))
        self.assertFalse(checkout.ships_free([4999]))
