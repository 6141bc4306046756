"""Times Flink SQL in streaming mode: 2 slots, heap state, and unless told otherwise no checkpoints and output discarded.

Takes a JSON object of `settings`, `tables` (statements), `warmUp`, `queries` and their `sink`, and reports on each query as it ends.
The warm-up query runs first, so that the JVM is warm; its start-up is not counted.
Closing standard input stops the script and its JVM.
"""

import json
import os
import signal
import sys
import threading
import time

from pyflink.common import Configuration
from pyflink.table import EnvironmentSettings, TableEnvironment

SETTINGS = {
    "parallelism.default": "2",
    "pipeline.object-reuse": "true",
    "table.local-time-zone": "UTC",
    "taskmanager.memory.managed.size": "1g",
}


def stop_when_input_closes():
    # A JVM that is short of memory may never act on a request to cancel, so the whole process group is killed.
    os.read(0, 1)
    os.killpg(os.getpid(), signal.SIGKILL)


def report(event, **fields):
    print("tidemark-bench", json.dumps({"event": event, **fields}), flush=True)


def cause_of(error):
    lines = str(error).strip().splitlines() or [repr(error)]
    causes = [line.removeprefix("Caused by: ") for line in lines if line.startswith("Caused by: ")]
    return (causes[-1] if causes else " ".join(lines[:2]))[:300]


def seconds_of(env, name, query, sink="'connector' = 'blackhole'"):
    env.execute_sql(f"CREATE TEMPORARY VIEW result_{name} AS {query}")
    schema = env.from_path(f"result_{name}")._j_table.getResolvedSchema()
    columns = ", ".join(
        f"`{column.getName()}` {column.getDataType().getLogicalType().asSerializableString()}"
        for column in schema.getColumns()
    )
    env.execute_sql(f"CREATE TABLE sink_{name} ({columns}) WITH ({sink})")
    report("started")
    begun = time.time()
    env.execute_sql(f"INSERT INTO sink_{name} SELECT * FROM result_{name}").wait()
    return time.time() - begun


def run(job):
    config = Configuration()
    for key, value in {**SETTINGS, **job["settings"]}.items():
        config.set_string(key, value)
    env = TableEnvironment.create(EnvironmentSettings.new_instance().in_streaming_mode().with_configuration(config).build())
    for table in job["tables"]:
        env.execute_sql(table)
    seconds_of(env, "warm_up", job["warmUp"])
    for number, query in enumerate(job["queries"]):
        report("finished", seconds=seconds_of(env, number, query, job["sink"]))


if __name__ == "__main__":
    os.setpgid(0, 0)
    threading.Thread(target=stop_when_input_closes, daemon=True).start()
    try:
        run(json.loads(sys.argv[1]))
    except Exception as error:
        report("failed", failure=cause_of(error))
