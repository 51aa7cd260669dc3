"""Each test spoils a sound run in one way, and expects the judge to name just that."""

import io
import unittest
from contextlib import redirect_stdout
from dataclasses import astuple, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import judge
from records import DRIVERS, Fault, Operation, Row, Run
from rules import SAID_COMMITTED, violations

SESSIONS = [f"{driver}-1" for driver in DRIVERS]
TURNS = [
    ("insert", 2, "outside", "1"),
    ("returning", 4, "outside", "token"),
    ("read", 6, "outside", None),
    ("transaction", 8, "commit", "token"),
    ("stop", 10, "outside", ""),
]


def sound(phase="crash", several_gates=False, cut_off=0):
    operations = [
        Operation(session, kind, number, 30, 31, place, "ok", answer or session)
        for session in SESSIONS
        for kind, number, place, answer in TURNS
    ]
    rows = [Row(*key, "token") for op in operations for key in op.writes]
    faults = [Fault(phase, 10, 20, 1, cut_off)]
    return Run(SESSIONS, operations, rows, faults, several_gates)


def plus(run, kind, place, outcome, answer="token", rows=(), ended=21):
    """The run with one more operation, whose id is 100, and with these of its rows."""
    run.operations.append(
        Operation("pq-1", kind, 100, 5, ended, place, outcome, answer)
    )
    run.rows.extend(Row("pq-1", number, "token") for number in rows)
    return run


class Judge(unittest.TestCase):
    def finds(self, run, *kinds):
        self.assertEqual([v.partition(":")[0] for v in violations(run)], list(kinds))

    def test_a_sound_run_passes(self):
        self.finds(sound())
        self.finds(plus(sound(), "transaction", "inside", "40001"))
        self.finds(plus(sound(), "transaction", "commit", "40001"))

    def test_a_write_that_ran_twice(self):
        run = plus(sound(), "insert", "outside", "ok", "1", rows=[100, 100])
        self.finds(run, "duplicate")

    def test_a_success_that_is_not_there(self):
        self.finds(plus(sound(), "returning", "outside", "ok"), "missing")
        self.finds(plus(sound(), "transaction", "commit", "ok", rows=[100]), "missing")

    def test_a_40001_that_is_there(self):
        run = plus(sound(), "transaction", "commit", "40001", rows=[100, 101])
        self.finds(run, "failed, yet there")

    def test_a_row_that_nobody_sent(self):
        run = plus(sound(), "read", "outside", "ok", "pq-1", rows=[100])
        self.finds(run, "never sent")

    def test_wrong_answers(self):
        for kind, answer, rows in [
            ("returning", "the token of a lost run", [100]),
            ("insert", "0", [100]),
            ("read", "jdbc-1", []),
        ]:
            run = plus(sound(), kind, "outside", "ok", answer, rows)
            self.finds(run, "wrong answer")

    def test_errors_that_their_phase_forbids(self):
        for run in [
            plus(sound("switchover"), "transaction", "inside", "40001"),
            plus(sound("switchover", several_gates=True), "read", "outside", "08007"),
            plus(sound(), "transaction", "inside", "40001", ended=9),
            plus(sound(), "insert", "outside", "40001"),
            plus(sound(), "rollback", "outside", "lost"),
            plus(sound(), "transaction", "inside", "25P02"),
            plus(sound(), "transaction", "commit", "08007"),
            plus(sound(several_gates=True), "transaction", "commit", "lost"),
            plus(sound(several_gates=True, cut_off=2), "read", "outside", "57P01"),
            plus(sound(several_gates=True, cut_off=1), "read", "outside", "26000"),
        ]:
            self.finds(run, "forbidden error")

    def test_a_gate_that_was_cut_off_may_end_its_sessions(self):
        self.finds(
            plus(sound(several_gates=True, cut_off=1), "read", "outside", "57P01")
        )

    def test_with_several_gates_08007_may_be_rare_but_not_wrong(self):
        def unknown(answer="", rows=()):
            run = sound(several_gates=True)
            return plus(run, "transaction", "commit", "08007", answer, rows)

        self.finds(unknown())
        self.finds(unknown(rows=[100, 101]))
        self.finds(unknown(rows=[101]), "half there")
        self.finds(unknown(SAID_COMMITTED), "missing")
        self.finds(plus(unknown(), "read", "outside", "08007"), "not rare")

    def test_a_session_that_stalls(self):
        run = sound()
        run.operations[0] = replace(run.operations[0], started=19)
        self.finds(run, "no progress")

    def test_progress_counts_only_until_the_next_fault(self):
        run = sound()
        run.faults.append(Fault("crash", 22, 23, 1, 0))
        self.finds(run, *["no progress"] * len(SESSIONS))

    def test_a_session_that_hangs_at_the_end(self):
        run = sound()
        run.operations.pop()
        self.finds(run, "never stopped")

    def test_a_run_without_a_fault(self):
        self.finds(replace(sound(), faults=[]), "no takeover")

    def test_the_exit_code_follows_the_files(self):
        run = sound()
        for rows, code in [(run.rows, 0), (run.rows[1:], 1)]:
            files = {"rows": rows, "faults": run.faults}
            for driver in DRIVERS:
                files[f"{driver}.log"] = [
                    o for o in run.operations if o.driver == driver
                ]
            with TemporaryDirectory() as folder, redirect_stdout(io.StringIO()) as out:
                Path(folder, "gates").write_text("gate\n")
                for name, records in files.items():
                    lines = ("\t".join(map(str, astuple(r))) + "\n" for r in records)
                    Path(folder, name).write_text("".join(lines))
                self.assertEqual(judge.main(Path(folder)), code)
            self.assertIn("| crash | 1 | jdbc | 5 | 0 | 0 | 0 | 0 |", out.getvalue())
