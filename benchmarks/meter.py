"""``python meter.py COMMAND...`` runs it, and then prints its seconds and peak kilobytes as a last line.

Linux counts the memory of a parent in its child's peak, so the parent must be a small process like this.
"""

import resource
import subprocess
import sys
import time

start = time.perf_counter()
status = subprocess.call(sys.argv[1:])
print(f"\n{time.perf_counter() - start} {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss}", end="")
sys.exit(status)
