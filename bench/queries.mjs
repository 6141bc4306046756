// Each readings query in Tidemark's SQL and in the peers'. The columns have the same names, so results can be compared.
import { DIALECTS } from "./dialects.mjs";

const tumbling = "TABLE(TUMBLE(TABLE r, DESCRIPTOR(ts), INTERVAL '1' MINUTE))";
const rangeJoin = `select a.device, a.reading, b.reading as other from r as a join r as b
  on a.visitor = b.visitor and b.ts between a.ts - interval '5' second and a.ts + interval '5' second where a.status = 500`;

export const QUERIES = {
  filter: {
    tidemark: "select ts, device, reading from r where status = 500 and reading > 50",
    duckdb: "select ts, device, reading from r where status = 500 and reading > 50",
    flink: "SELECT ts, device, reading FROM r WHERE status = 500 AND reading > 50",
  },
  tumble: {
    tidemark:
      "select device, window_end, avg(reading) as a, count(*) as n from tumble(r, 1m) group by device, window_end",
    duckdb: `select device, w + interval 1 minute window_end, a, n from (
      select device, time_bucket(interval 1 minute, ts) w, avg(reading) a, count(*) n from r group by all)`,
    flink: `SELECT device, window_end, avg(reading) a, count(*) n FROM ${tumbling} GROUP BY device, window_start, window_end`,
  },
  distinct: {
    tidemark: "select region, window_end, count(distinct visitor) as n from tumble(r, 1m) group by region, window_end",
    duckdb: `select region, w + interval 1 minute window_end, n from (
      select region, time_bucket(interval 1 minute, ts) w, count(distinct visitor) n from r group by all)`,
    flink: `SELECT region, window_end, count(DISTINCT visitor) n FROM ${tumbling} GROUP BY region, window_start, window_end`,
  },
  hop: {
    tidemark:
      "select device, window_end, max(reading) as m, count(*) as n from hop(r, 10s, 5m) group by device, window_end",
    duckdb: `select device, w + to_seconds(10 * k) window_end, max(m) m, sum(n)::bigint n from (
      select device, time_bucket(interval 10 second, ts) w, max(reading) m, count(*) n from r group by all
    ), range(1, 31) steps(k) group by all`,
    flink: `SELECT device, window_end, max(reading) m, count(*) n
      FROM TABLE(HOP(TABLE r, DESCRIPTOR(ts), INTERVAL '10' SECOND, INTERVAL '5' MINUTE)) GROUP BY device, window_start, window_end`,
  },
  session: {
    tidemark: "select visitor, window_start, count(*) as n from session(r, 10s) group by visitor, window_start",
    duckdb: `select visitor, window_start, count(*) n from ${DIALECTS.duckdb.session("r", "ts", "visitor", 10)} group by all`,
    flink: `SELECT visitor, window_start, count(*) n
      FROM ${DIALECTS.flink.session("r", "ts", "visitor", 10)} GROUP BY visitor, window_start, window_end`,
  },
  join: {
    tidemark:
      "select a.device, a.reading, b.reading as other from r as a join r as b on a.visitor = b.visitor and date_diff_within(5s) where a.status = 500",
    duckdb: rangeJoin,
    flink: rangeJoin,
  },
};
