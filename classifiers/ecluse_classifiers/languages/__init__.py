"""Readers of the small programs that commands carry: sed, awk, Python and others.

Each turns text into what it does, as (role, value) pairs. docs/programs.md lists the roles.
"""

from ecluse_classifiers.values import Value

#: A role, with its value or the words of a command.
Deed = tuple[str, Value | list[Value]]
#: Before a role, says that it matters only if the value can be told from the program's input.
COMPUTED = "computed-"
