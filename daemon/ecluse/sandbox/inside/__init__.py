"""Code that runs in processes of its own, inside a sandbox or on the way into one.

It is started as the top-level package `inside` by a bare interpreter, so it imports only the
standard library and, relatively, itself.
"""
