"""Which findings a version of the project holds.

A finding belongs to code and not to a branch. `traces` and `formatting` recognise code in a file, `versions` decides
from that whether a commit holds a finding, `evidence` records what a review saw, and `listing` asks about every branch.
"""
