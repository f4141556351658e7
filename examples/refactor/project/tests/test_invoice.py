import unittest

import invoice


class Total(unittest.TestCase):
    def test_total(self):
        assert invoice.total(200, 10) == 220
