-- Trips and takings in each hour, by when the trips ended. The trips in trips.csv are made up.
create stream trips (trip_start datetime, trip_end datetime, zone string, fare float64)
  settings event_time_column = 'trip_end';

select window_start, count(*) as trips, round(sum(fare), 2) as takings
from tumble(trips, 1h)
group by window_start
