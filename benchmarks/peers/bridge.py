"""mq-bridge as a worker daemon. Arguments: queue URL, application port, connections, routes."""

import os
import sys

from mq_bridge import Route  # type: ignore[import-not-found]

queue_url, (port, connections, count) = sys.argv[1], map(int, sys.argv[2:])
share = connections // count
batches = max(share // 10, 1)
source = {
    "queue_url": queue_url,
    "endpoint_url": os.environ["AWS_ENDPOINT_URL_SQS"],
    "region": os.environ["AWS_REGION"],
    "max_messages": 10,
    "wait_time_seconds": 20,
}
sink = {"url": f"http://127.0.0.1:{port}/", "method": "POST", "batch_concurrency": min(share, 10)}
route = {"input": {"aws": source}, "output": {"http": sink}, "batch_size": 10}
routes = [
    Route.from_config({"routes": {f"r{n}": route | {"concurrency": batches}}}, f"r{n}")
    for n in range(count)
]
for each in routes:
    each.start()
routes[0].join()
