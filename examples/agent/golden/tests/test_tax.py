import unittest

from shop import money


class Tax(unittest.TestCase):
    def test_is_added(self):
        self.assertEqual(money.with_tax(1000, 19), 1190)
