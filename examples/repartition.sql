-- Each device's made-up readings are sprayed over the input's partitions. This reshuffles them by device, and
-- writes each device's minutes to PostgreSQL over four connections, one for each shard:
--   tidemark run examples/repartition.sql -i readings=examples/readings.csv \
--     -o 'minutes=postgres://app@localhost/app?table=minutes'
WITH by_device AS (
  SELECT * FROM readings TIMESTAMP BY taken PARTITION BY device INTO 4
)
SELECT device, System.Timestamp() AS minute_end, COUNT(*) AS readings, AVG(celsius) AS mean
INTO minutes
FROM by_device
GROUP BY device, TumblingWindow(minute, 1)
