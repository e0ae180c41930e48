"""A real Ray cluster of two nodes on loopback. It prints its address, then obeys lines on standard input."""

import os
import sys
from pathlib import Path

os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"

from ray.cluster_utils import Cluster

from quickroll.run.ray.cluster import without_api_server

if __name__ == "__main__":
    node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 200_000_000}
    quick_verdicts = {"health_check_period_ms": 1000, "health_check_failure_threshold": 5}
    with without_api_server():
        cluster = Cluster()
        cluster.add_node(**node, include_dashboard=False, _system_config=quick_verdicts)
    second = cluster.add_node(**node)
    print(cluster.address, flush=True)
    for line in sys.stdin:
        if line.strip() == "kill":
            cluster.remove_node(second, allow_graceful=False)
        else:  # Add a node that has this folder first on its path.
            os.environ["PYTHONPATH"] = os.pathsep.join([str(Path(line.strip())), os.environ["PYTHONPATH"]])
            cluster.add_node(**node)
        print("done", flush=True)
    cluster.shutdown()
