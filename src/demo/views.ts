/** The demo's streams and views. */

export const COMPARISON = "trips_by_clock";

export const STREAMS_SQL = "create stream truth (taxi string)";

const COUNTS = [
  { view: "by_device_time", label: "device time", source: "events, dvce_created_tstamp" },
  { view: "by_collector_time", label: "collector time", source: "events, collector_tstamp" },
  { view: "by_derived_time", label: "derived time", source: "events" },
  { view: "by_true_time", label: "truth", source: "truth" },
];

const counts = COUNTS.map(
  ({ view, source }) => `create materialized view ${view} as
select window_start, count() as trips
from tumble(${source}, 2s)
group by window_start
settings seek_to = 'earliest', delay = '1s'`,
);

/** It leaves out the windows before `since`, where clocks that are hours behind would stretch the chart. */
const comparison = (since: Date): string => `create view ${COMPARISON} as
${COUNTS.map(
  ({ view, label }) => `select window_start, '${label}' as counted_by, trips, _tp_delta from changelog(${view})
where window_start >= '${since.toISOString()}'`,
).join("\nunion all\n")}`;

const OTHERS = [
  `create materialized view fares_by_zone as
select window_start, se_label as zone, count() as trips, round(sum(se_value), 2) as fares
from tumble(events, 10s)
group by window_start, zone
settings seek_to = 'earliest'`,
  `create materialized view tips_by_taxi as
select window_start, domain_userid as taxi, round(sum(to_float64(se_property)), 2) as tips
from tumble(events, 5s)
group by window_start, taxi
settings late_policy = 'drop'`,
];

export const viewsSql = (since: Date): string => [...counts, comparison(since), ...OTHERS].join(";\n");
