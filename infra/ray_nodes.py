"""Starts a Ray node for each JSON line of options on standard input, and prints its process ids.

`local_cluster.py` uses it, because `ray start` cannot add a node to a cluster that is bound to loopback.
"""

import json
import os
import sys
from pathlib import Path

from ray.cluster_utils import Cluster

cluster = Cluster()
for line in sys.stdin:
    options = json.loads(line)
    os.environ["TMPDIR"] = str(Path(options["temp_dir"]).parent)
    node = cluster.add_node(**options)
    print(json.dumps([server.process.pid for servers in node.all_processes.values() for server in servers]), flush=True)
