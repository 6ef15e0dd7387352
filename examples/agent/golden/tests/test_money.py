import unittest

from shop import money


class Share(unittest.TestCase):
    def test_rounds_half_up(self):
        self.assertEqual(money.share(250, 1), 3)
