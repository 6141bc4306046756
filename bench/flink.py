"""Times Flink SQL in streaming mode: 2 slots, heap state, no checkpoints, output discarded.

Takes a folder of JSON Lines and a JSON object of queries, and prints the seconds for each as JSON.
The first query runs once beforehand, so that the JVM is warm; its start-up is not counted.
"""

import json
import sys
import time

from pyflink.common import Configuration
from pyflink.table import EnvironmentSettings, TableEnvironment

folder, queries = sys.argv[1].replace("'", "''"), json.loads(sys.argv[2])
config = Configuration()
config.set_string("parallelism.default", "2")
config.set_string("pipeline.object-reuse", "true")
config.set_string("table.local-time-zone", "UTC")
config.set_string("taskmanager.memory.managed.size", "1g")
env = TableEnvironment.create(EnvironmentSettings.new_instance().in_streaming_mode().with_configuration(config).build())
env.execute_sql(f"""
    CREATE TABLE r (
      ts TIMESTAMP_LTZ(3), device STRING, region STRING, visitor BIGINT, reading DOUBLE, status INT, path STRING,
      WATERMARK FOR ts AS ts - INTERVAL '2' SECOND
    ) WITH ('connector' = 'filesystem', 'path' = '{folder}', 'format' = 'json', 'json.timestamp-format.standard' = 'ISO-8601')
""")

seconds = {}
for run, name in enumerate([next(iter(queries)), *queries]):
    env.execute_sql(f"CREATE TEMPORARY VIEW result{run} AS {queries[name]}")
    schema = env.from_path(f"result{run}")._j_table.getResolvedSchema()
    columns = ", ".join(
        f"`{column.getName()}` {column.getDataType().getLogicalType().asSerializableString()}"
        for column in schema.getColumns()
    )
    env.execute_sql(f"CREATE TABLE sink{run} ({columns}) WITH ('connector' = 'blackhole')")
    begun = time.time()
    env.execute_sql(f"INSERT INTO sink{run} SELECT * FROM result{run}").wait()
    seconds[name] = time.time() - begun
print(json.dumps(seconds))
