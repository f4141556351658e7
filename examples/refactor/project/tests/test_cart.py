import unittest

import cart


class Total(unittest.TestCase):
    def test_total(self):
        assert cart.total([2, 3]) == 5
