"""On a real GPU: programs after public bug reports, and their healthy neighbours.

usage: reports.py CTXTOP FOLDER [NAME...]   Traces are left in FOLDER.
"""

import sys

from watching import WORKLOADS, check_together, marked_verdict

sys.exit(not check_together([(marked_verdict, source) for source in sorted((WORKLOADS / "reports").iterdir())]))
