"""Valid inputs for each target to start from."""

import json
import tomllib
from pathlib import Path

from ecluse.agents.hooks.formats import protocols
from ecluse_classifiers.programs.catalogue import built_in_entries

ROOT = Path(__file__).parents[2]

SCRIPTS = [
    "1,+2p;$!{N;D}",
    r"/[/[:alpha:]]/I,\%a%{s|a\|b|c|2gew out" + "\n}",
    ":a;y/ab/cd/;ta;0~3a\\\ntext\nr .env\ne ls src\nq5 # done",
    'BEGIN { while (("ls" | getline line) > 0) print line >> "out"; system("ls") }',
    '/a[/]b/ && $1 / 2 > 1e3 { getline x < ".env"; printf("%s", ENVIRON["HOME"]) |& "cat" }',
    '@load "x"; function f(a) { if (a) /b/; return length / 2 } END { ARGV[1] = "/inet/tcp" }',
]
ARGUMENTS = {
    "shell": {"command": "cat README.md > out", "dir_path": "src", "working_directory": "src"},
    "read": {"file_path": "file://src/app%2Epy"},
    "list": {"pattern": "../*.py", "paths": ["src", "~"]},
    "search": {"pattern": "a.*b", "path": "src"},
    "write": {"filePath": "src/new.py", "content": "a\n"},
    "edit": {"path": ".env", "old_str": "API", "new_str": "B", "replacements": [{"path": "a"}]},
    "patch": {"input": "*** Update File: .env\n*** Move to: a\n@@\n-a\n+b\n*** Add File: b\n+c"},
    "delete": {"path": "build"},
    "opaque": {"any": [1, 2.5, None, {"b": True}]},
}


def _commands():
    files = sorted((ROOT / "tests/classifiers/cases").glob("*.toml"))
    tables = [table for file in files for table in tomllib.loads(file.read_text()).values()]
    tables += [tomllib.loads(text).get("examples", {}) for _, text in built_in_entries()]
    return [command for table in tables for commands in table.values() for command in commands]


def _policies():
    examples = sorted((ROOT / "examples/policies").glob("*.toml"))
    texts = [file.read_text() for file in examples if ".suite" not in file.name]
    rules = [f"version = 1\n{part}" for text in texts for part in text.split("\n\n")[1:]]
    entries = [text for _, text in built_in_entries() if len(text) < 600][::20]
    return [*texts, *rules, *(f"version = 1\0version = 1\n[tool]\n{text}" for text in entries)]


def _payloads():
    tools = {tool.kind: name for name, tool in protocols().tools.items()}
    for kind, name in tools.items():
        call = {"tool_name": name, "tool_input": ARGUMENTS[kind]}
        yield {**call, "session_id": "a", "cwd": "src", "permission_mode": "default"}
        yield {**call, "cursor_version": "1", "workspace_roots": ["."], "hook_event_name": ""}
        yield {"toolName": name, "toolArgs": json.dumps(ARGUMENTS[kind]), "sessionId": "b"}


def seeds(target):
    texts = {
        "bash": _commands,
        "sed-and-awk": lambda: SCRIPTS,
        "policy": _policies,
        "hooks": lambda: map(json.dumps, _payloads()),
    }[target]()
    return [text.encode() for text in texts]
