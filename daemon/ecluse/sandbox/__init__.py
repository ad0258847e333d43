"""Runs commands with exactly their grants.

Who holds what:

    Machine                 one for the daemon: the level and the watchdog
      Sandbox               one for a session (session.py)
        SessionResources    what its commands share: /tmp, home, network, logins
          Pool, Container   its warm sandboxes, each served by a helper (inside/)
        Run                 one command's way from its grants to its last process
          Job               that command as its caller sees it: input, output, outcome
          ProcessTree       its processes, and what they use

A Run asks access.py for the mounts and variables that its grants come to, and the workspace model
for what to hide and protect. The Planner makes a View (the mounts) and Masks of the two, and the
Pool finds or launches a Container that has them.
"""
