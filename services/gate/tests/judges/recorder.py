"""Records how each unittest test ends, and gives each a minute. As a program it runs ./tests."""

import os
import signal
import unittest
from types import FrameType

PATIENCE_SECONDS = 60


class Recorder(unittest.TextTestResult):
    """Adds the name of each test that passes to the file $PASSED."""

    def startTest(self, test: unittest.TestCase) -> None:
        signal.signal(signal.SIGALRM, give_up)
        signal.alarm(PATIENCE_SECONDS)
        super().startTest(test)

    def stopTest(self, test: unittest.TestCase) -> None:
        signal.alarm(0)
        super().stopTest(test)

    def addSuccess(self, test: unittest.TestCase) -> None:
        with open(os.environ["PASSED"], "a", encoding="utf-8") as passed:
            print(test.id(), file=passed)
        super().addSuccess(test)


def give_up(_number: int, _frame: FrameType | None) -> None:
    # An event loop passes this on, where it would keep any other exception.
    raise SystemExit("the test takes too long")


if __name__ == "__main__":
    tests = unittest.defaultTestLoader.discover("tests", top_level_dir=".")
    unittest.TextTestRunner(resultclass=Recorder, verbosity=2).run(tests)
