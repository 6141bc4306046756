-- How many visitors reach each step of a shop, by the hour. The clicks are made up. With `tidemark serve` running:
--   tidemark sql < examples/funnel.sql
--   tidemark import clicks examples/clicks.csv
--   tidemark sql -e "select * from table(funnel)"
-- A phone that was offline, and whose clock is a day slow, then sends its clicks. The closed hour is corrected:
--   tidemark import clicks examples/clicks-late.csv
--   tidemark sql -e "select * from table(funnel)"
create stream clicks (visitor string, step string, created datetime, sent datetime, received datetime)
  settings event_time_column = 'derived_tstamp(received, created, sent)';

create materialized view funnel as
select
  window_start,
  count(distinct visitor) filter (where step = 'view') as viewed,
  count(distinct visitor) filter (where step = 'cart') as carted,
  count(distinct visitor) filter (where step = 'pay') as paid
from tumble(clicks, 1h)
group by window_start;
