"""The rules that a person has given their agent, which Ecluse must never loosen.

An agent checks its rules against the command that it runs. After a rewrite that is only a call of
the client, so Ecluse applies them to the real command.
"""
