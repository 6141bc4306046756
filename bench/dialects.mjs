// How each engine spells what the three do not share. A window adds `window_start` and `window_end` to a table's rows,
// and its lengths are in seconds. Tidemark takes the time column from the command line.
const flinkWindow = (name, table, time, ...lengths) =>
  `table(${name}(table ${table}, descriptor(${time}), ${lengths.map((length) => `interval '${length}' second`).join(", ")}))`;

const duckDbHop = (table, time, slide, size) => `(
  select *, time_bucket(to_seconds(${slide}), ${time}) - to_seconds(${slide} * step) as window_start,
    window_start + to_seconds(${size}) as window_end
  from ${table}, range(${size / slide}) steps(step))`;

export const DIALECTS = {
  tidemark: {
    tumble: (table, _time, size) => `tumble(${table}, ${size}s)`,
    hop: (table, _time, slide, size) => `hop(${table}, ${slide}s, ${size}s)`,
    session: (table, _time, _key, gap) => `session(${table}, ${gap}s)`,
    day: (time) => `format_datetime(${time}, '%Y-%m-%d')`,
    minute: (time) => `format_datetime(${time}, '%H:%M')`,
    part: (text, separator, index) => `split_part(${text}, '${separator}', ${index})`,
    matches: (text, pattern) => `match(${text}, '${pattern}')`,
    extract: (text, pattern) => `extract(${text}, '${pattern}')`,
    mean: (integer) => `avg(${integer})`,
  },
  duckdb: {
    tumble: (table, time, size) => duckDbHop(table, time, size, size),
    hop: duckDbHop,
    // A row that comes a whole gap after the one before opens a session.
    session: (table, time, key, gap) => `(
      select *, min(${time}) over whole as window_start, max(${time}) over whole + to_seconds(${gap}) as window_end
      from (
        select *, count(*) filter (where opens) over (partition by ${key} order by ${time}) as ordinal
        from (
          select *, ${time} >= lag(${time}) over (partition by ${key} order by ${time}) + to_seconds(${gap}) as opens
          from ${table}))
      window whole as (partition by ${key}, ordinal))`,
    day: (time) => `strftime(${time}, '%Y-%m-%d')`,
    minute: (time) => `strftime(${time}, '%H:%M')`,
    part: (text, separator, index) => `split_part(${text}, '${separator}', ${index})`,
    matches: (text, pattern) => `regexp_matches(${text}, '${pattern}')`,
    extract: (text, pattern) => `regexp_extract(${text}, '${pattern}', 1)`,
    mean: (integer) => `avg(${integer})`,
  },
  flink: {
    tumble: (table, time, size) => flinkWindow("tumble", table, time, size),
    hop: (table, time, slide, size) => flinkWindow("hop", table, time, slide, size),
    session: (table, time, key, gap) => flinkWindow("session", `${table} partition by ${key}`, time, gap),
    day: (time) => `date_format(${time}, 'yyyy-MM-dd')`,
    minute: (time) => `date_format(${time}, 'HH:mm')`,
    part: (text, separator, index) => `split_index(${text}, '${separator}', ${index - 1})`,
    matches: (text, pattern) => `regexp(${text}, '${pattern}')`,
    extract: (text, pattern) => `regexp_extract(${text}, '${pattern}', 1)`,
    // Flink's mean of integers is an integer.
    mean: (integer) => `avg(cast(${integer} as double))`,
  },
};
