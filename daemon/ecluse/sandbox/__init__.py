"""Runs commands with exactly their grants.

Who holds what:

    Machine            one for the daemon: the level, the watchdog, each workspace's Guard
      Sandbox          one for a session (session.py)
        Site           what its commands share: /tmp, home, network, access
          Pool, Cell   its warm sandboxes, each served by a helper (inside/)
        Run            one command's way from its grants to its last process
          Job          that command as its caller sees it: input, output, outcome
          Family       its processes, and what they use

A Run asks access/ for the mounts and variables that its grants come to, and workspace/ for what to
hide and protect. The Planner makes a View (the mounts) and Covers (the masks) of the two, and the
Pool finds or launches a Cell that has them.
"""
