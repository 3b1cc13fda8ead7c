"""Validates exported records, and the items and configurations that the manual shows."""

import json
import re
import sys
import tomllib
from pathlib import Path

from jsonschema import Draft202012Validator

ROOT, RECORDS = map(Path, sys.argv[1:])
MANUAL = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")])


def check(name, good, bad):
    schema = json.loads((ROOT / f"schemas/{name}.schema.json").read_text())
    Draft202012Validator.check_schema(schema)
    validator = Draft202012Validator(schema)
    assert good
    for value in good:
        validator.validate(value)
    for value in bad:
        assert not validator.is_valid(value), value
    return schema


records = [json.loads(line) for line in RECORDS.read_text().splitlines()]
schema = check("record", records, [{**records[0], "state": "fine"}])
for part, described in [
    (records[0], schema),
    (records[0]["document"], schema["$defs"]["Accepted"]),
    (records[0]["history"][0], schema["$defs"]["Attempt"]),
]:
    assert set(part) == set(described["properties"]) == set(described["required"])

items = [json.loads(line) for line in re.findall(r'^\{"url".*\}$', MANUAL, re.MULTILINE)]
check("item", items, [{"id": "no-url"}, {"url": "https://example.com/", "expect": [1]}])

blocks = [tomllib.loads(block) for block in re.findall(r"```toml\n(.*?)```", MANUAL, re.DOTALL)]
configs = [block for block in blocks if "dependencies" not in block]
check("config", configs, [{"atempts": 4}, {"site": [{"rate": "1/s"}]}, {"site": [{"match": "a", "paginate": False}]}])
