"""Reads dashboards into Grafana's own model and writes them out again.

The model drops every key that it does not know, so a misspelt or misplaced one shows as a loss.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models.dashboard import Dashboard


def losses(before: object, after: object, path: str) -> Iterator[str]:
    """The paths in `before` whose values `after` lacks. It may add defaults."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key, value in before.items():
            yield from losses(value, after.get(key), f"{path}.{key}")
    elif isinstance(before, list) and isinstance(after, list):
        for index, value in enumerate(before):
            kept = after[index] if index < len(after) else None
            yield from losses(value, kept, f"{path}[{index}]")
    elif before != after:
        yield path


def round_trip(text: str) -> list[str]:
    model = Dashboard.from_json(json.loads(text))
    return list(losses(json.loads(text), json.loads(JSONEncoder().encode(model)), ""))


def main(files: list[str]) -> int:
    register_default_plugins()
    problems: list[str] = []
    for file in files:
        text = Path(file).read_text(encoding="utf-8")
        problems += [f"{file}: Grafana drops {path}" for path in round_trip(text)]
        for key in ("gridPos", "legendFormat", "textMode", "fillOpacity"):
            if not round_trip(text.replace(f'"{key}"', '"misspelt"')):
                problems.append(f"{file}: a misspelt {key} went unnoticed")
    print("\n".join(problems) or f"{len(files)} dashboards survive the round trip")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
