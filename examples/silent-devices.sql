-- Posts an alert for each device that has sent nothing for a minute, even if all of them have stopped.
-- Start the server with the webhook's address in TIDEMARK_SECRET_ALERTS, and run: tidemark sql < examples/silent-devices.sql
create stream heartbeats (device string);

create external table alerts settings type = 'webhook', url_env = 'TIDEMARK_SECRET_ALERTS';

create materialized view silent_devices into alerts as
select device, max(_tp_time) as last_seen
from session(heartbeats, 1m)
group by device, window_start;
