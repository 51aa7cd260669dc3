import tempfile
import unittest
from pathlib import Path

from tally import tally


def holds(direct, gate, excuses):
    with tempfile.TemporaryDirectory() as folder:
        for route, tests in (("direct", direct), ("gate", gate)):
            Path(folder, route).mkdir()
            Path(folder, route, "suite.passed").write_text("\n".join(tests))
        return tally(Path(folder), excuses)[1]


class TallyTest(unittest.TestCase):
    def test_a_test_that_only_the_gate_fails_needs_an_excuse(self):
        self.assertTrue(holds("ab", "abc", {}))
        self.assertFalse(holds("ab", "ac", {}))
        self.assertTrue(holds("ab", "a", {"suite b": "it asks for a pid"}))

    def test_a_suite_that_never_ran_proves_nothing(self):
        self.assertFalse(holds("", "", {}))
