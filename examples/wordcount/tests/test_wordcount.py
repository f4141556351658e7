import unittest

from wordcount import most_common


class MostCommon(unittest.TestCase):
    def test_ignores_case_and_punctuation(self):
        assert most_common("Go, go, GO!") == [("go", 3)]

    def test_keeps_to_the_limit(self):
        assert most_common("a b b c c c", limit=2) == [("c", 3), ("b", 2)]
