/** Each runs on a new server. */
export const EXAMPLES = {
  "Make up live data, and average it": `create random stream if not exists sensors (
  device string default 'sensor-' || to_string(rand() % 4),
  reading float64 default 15 + rand() % 100 / 10
) settings eps = 200;

select window_start, device, round(avg(reading), 2) as mean
from tumble(sensors, 1s)
group by window_start, device`,
  "Events as they arrive": "select _tp_time, event, app_id, page_url from events",
  "Events by the minute, from an hour ago on": `select window_start, event, count() as events
from tumble(events, 1m)
group by window_start, event
settings seek_to = '-1h'`,
  "Busiest users so far": `select domain_userid, count() as events
from table(events)
group by domain_userid
order by events desc
limit 10`,
  "What each query is doing": "select name, status, late, corrected, backlog, held_by from system.queries",
};
