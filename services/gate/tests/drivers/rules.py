"""What must hold of a run. Each rule yields what breaks it."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from records import Operation, Run
from workload import KINDS

# The drivers' own codes for it, and that of a gate that stops.
CONNECTION_ENDED = ("lost", "08001", "08003", "08006", "57P01")
SAID_COMMITTED = "it committed, or one sent after it did"


def classify(run: Run, operation: Operation) -> str:
    """One of ok, aborted, unknown and gate lost, which are allowed; or forbidden."""
    if operation.outcome == "ok":
        return "ok"
    fault = run.fault_at(operation.ended)
    if fault is None or fault.phase == "switchover":
        return "forbidden"
    if operation.outcome == "40001":
        return "forbidden" if operation.place == "outside" else "aborted"
    if operation.outcome == "08007":
        return "unknown" if run.several_gates else "forbidden"
    # Swarm may replace the gate of a host that it has not heard from.
    cut_off = operation.session.endswith(f"-{fault.cut_off}")
    ended = operation.outcome in CONNECTION_ENDED
    return "gate lost" if cut_off and ended else "forbidden"


def only_allowed_errors(run: Run) -> Iterator[str]:
    unknown = 0
    for operation in run.operations:
        verdict = classify(run, operation)
        unknown += verdict == "unknown"
        if verdict == "forbidden":
            yield f"forbidden error: {operation}"
    takeovers = sum(f.takeovers for f in run.faults if f.phase != "switchover")
    if unknown > takeovers:
        yield f"not rare: {unknown} unknown outcomes in {takeovers} takeovers"


def exactly_once(run: Run) -> Iterator[str]:
    stored = Counter((row.session, row.id) for row in run.rows)
    for key, copies in stored.items():
        if copies > 1:
            yield f"duplicate: {key} is there {copies} times"
    sent = {key for operation in run.operations for key in operation.writes}
    for key in sorted(stored.keys() - sent):
        yield f"never sent: {key}"
    for operation in run.operations:
        there = [key in stored for key in operation.writes]
        committed = operation.outcome == "ok" or SAID_COMMITTED in operation.answer
        failed = operation.outcome == "40001" or operation.place == "inside"
        if committed and not all(there):
            yield f"missing: {operation}"
        elif failed and any(there):
            yield f"failed, yet there: {operation}"
        elif any(there) and not all(there):
            yield f"half there: {operation}"


def true_answers(run: Run) -> Iterator[str]:
    tokens = {(row.session, row.id): row.token for row in run.rows}
    for operation in run.operations:
        if operation.outcome != "ok" or operation.kind not in KINDS:
            continue
        token = tokens.get((operation.session, operation.id))
        truth = {"insert": "1", "read": operation.session}.get(operation.kind, token)
        # A row that is not there is for `exactly_once` to report.
        if truth is not None and operation.answer != truth:
            yield f"wrong answer: {operation}, and not {truth}"


def progress(run: Run) -> Iterator[str]:
    """After each fault's takeover, and before the next fault, every session succeeds in every kind."""
    if not run.faults:
        yield "no takeover"
    done = defaultdict(set)
    for operation in run.operations:
        fault = run.fault_at(operation.ended)
        if fault and operation.started > fault.served and operation.outcome == "ok":
            done[fault, operation.session].add(operation.kind)
    for fault in run.faults:
        for session in run.sessions:
            if not done[fault, session].issuperset(KINDS):
                yield f"no progress: {session} after {fault}"
    stopped = {op.session for op in run.operations if op.kind == "stop"}
    for session in run.sessions:
        if session not in stopped:
            yield f"never stopped: {session}"


def violations(run: Run) -> list[str]:
    rules = (exactly_once, true_answers, only_allowed_errors, progress)
    return [violation for rule in rules for violation in rule(run)]
