// Nexmark's queries, after github.com/nexmark/nexmark, in Tidemark's SQL and in the peers'.
import { DIALECTS } from "./dialects.mjs";

const BID = "auction, bidder, price, channel, url, dateTime, extra";
const AUCTION_DETAILS = `a.itemName, a.description, a.initialBid, a.reserve, a.dateTime as opened, a.expires, a.seller,
  a.category, a.extra as auction_extra`;
const BIDS_IN_TIME = "auction as a join bid as b on a.id = b.auction and b.dateTime between a.dateTime and a.expires";
const CHANNEL_ID = "(?:&|^)channel_id=([^&]*)";
const PRICE_BANDS = { low: "price < 10000", middle: "price >= 10000 and price < 1000000", high: "price >= 1000000" };

/** A count of all the bids, and one for each band of prices. */
const countsByBand = (counted, name) =>
  [
    `count(${counted}) as ${name}`,
    ...Object.entries(PRICE_BANDS).map(([band, test]) => `count(${counted}) filter (where ${test}) as ${band}_${name}`),
  ].join(", ");
const BID_STATISTICS = `${countsByBand("*", "bids")}, ${countsByBand("distinct bidder", "bidders")},
  ${countsByBand("distinct auction", "auctions")}`;

const WINNING_PRICES = `(
  select id, seller, expires, price from (
    select a.id, a.seller, a.expires, b.price,
      row_number() over (partition by a.id, a.seller, a.expires order by b.price desc, b.dateTime) as rn
    from ${BIDS_IN_TIME}
  ) as ranked where rn <= 1)`;

/**
 * `sql` is the text for every engine that has none under its own name; as a function, it takes the engine's dialect.
 * `reads` names the inputs, by default `bid`. `summary` is for DuckDB's check, and `note` is printed under the table.
 */
const DEFINITIONS = {
  // The cost of reading and writing alone.
  q0: { sql: "select auction, bidder, price, dateTime, extra from bid" },
  // Prices in another currency.
  q1: { sql: "select auction, bidder, 0.908e0 * price as euros, dateTime, extra from bid" },
  // The bids on a few auctions.
  q2: { sql: "select auction, price from bid where auction % 123 = 0" },
  // Who sells in one category, in three states.
  q3: {
    reads: ["auction", "person"],
    sql: `select p.name, p.city, p.state, a.id from auction as a join person as p on a.seller = p.id
      where a.category = 10 and p.state in ('OR', 'ID', 'CA')`,
  },
  // The mean winning price of each category.
  q4: {
    reads: ["auction", "bid"],
    sql: ({ mean }) => `select category, ${mean("winning")} as mean_price from (
        select a.id, a.category, max(b.price) as winning from ${BIDS_IN_TIME} group by a.id, a.category
      ) as sales group by category`,
  },
  // The auctions with the most bids in the last 10 s, every 2 s.
  q5: {
    sql: ({ hop }) => `with counts as (
        select auction, window_start, window_end, count(*) as bids
        from ${hop("bid", "dateTime", 2, 10)} group by auction, window_start, window_end)
      select c.auction, c.bids from counts as c
      join (select window_start, window_end, max(bids) as most from counts group by window_start, window_end) as m
        on c.window_start = m.window_start and c.window_end = m.window_end and c.bids >= m.most`,
  },
  // At each sale, the mean price of that seller's last ten. They go by the auction's end: ordered by the winning
  // bid's time, which changes as bids come, Flink 2.1 keeps the wrong ten for some sellers.
  q6: {
    reads: ["auction", "bid"],
    sql: `select seller,
        avg(price) over (partition by seller order by expires, id rows between 9 preceding and current row) as mean_price
      from ${WINNING_PRICES} as sales`,
    flink: ({ mean }) => `select seller, ${mean("price")} as mean_price from (
        select seller, price, row_number() over (partition by seller order by expires desc, id desc) as recency
        from ${WINNING_PRICES} as sales
      ) as numbered where recency <= 10 group by seller`,
    note: "Flink has no moving frame over rows that change, so it keeps the mean of each seller's latest ten up to date.",
  },
  // The highest bids of each 10 s.
  q7: {
    sql: ({ tumble }) => `select b.auction, b.price, b.bidder, b.dateTime, b.extra
      from (select auction, price, bidder, dateTime, extra, window_start, window_end from ${tumble("bid", "dateTime", 10)}) as b
      join (
        select window_start, window_end, max(price) as highest
        from ${tumble("bid", "dateTime", 10)} group by window_start, window_end
      ) as m on b.window_start = m.window_start and b.window_end = m.window_end and b.price = m.highest`,
  },
  // People who opened an auction in the same 10 s in which they registered.
  q8: {
    reads: ["person", "auction"],
    sql: ({ tumble }) => `select p.id, p.name, p.window_start from (
        select id, name, window_start, window_end
        from ${tumble("person", "dateTime", 10)} group by id, name, window_start, window_end
      ) as p join (
        select seller, window_start, window_end
        from ${tumble("auction", "dateTime", 10)} group by seller, window_start, window_end
      ) as a on p.id = a.seller and p.window_start = a.window_start and p.window_end = a.window_end`,
  },
  // Each auction with its winning bid.
  q9: {
    reads: ["auction", "bid"],
    sql: `select id, itemName, description, initialBid, reserve, opened, expires, seller, category, auction_extra,
        auction, bidder, price, dateTime, extra
      from (
        select a.id, ${AUCTION_DETAILS}, b.auction, b.bidder, b.price, b.dateTime, b.extra,
          row_number() over (partition by a.id order by b.price desc, b.dateTime, b.bidder, b.extra) as rn
        from ${BIDS_IN_TIME}
      ) as ranked where rn <= 1`,
  },
  // Every bid, with the day and the minute to file it under.
  q10: {
    sql: ({ day, minute }) => `select auction, bidder, price, dateTime, extra,
      ${day("dateTime")} as bid_day, ${minute("dateTime")} as bid_minute from bid`,
    note: "The day and the minute are computed, but neither engine writes a folder for each.",
  },
  // The bids in each of a bidder's sessions.
  q11: {
    sql: ({ session }) => `select bidder, count(*) as bids, window_start, window_end
      from ${session("bid", "dateTime", "bidder", 10)} group by bidder, window_start, window_end`,
  },
  // Each bidder's bids in 10 s of the wall clock.
  q12: {
    tidemark: `select bidder, count(*) as bids, window_start, window_end
      from tumble(bid, now64(3), 10s) group by bidder, window_start, window_end`,
    duckdb: "select bidder, count(*) as bids from bid group by bidder",
    flink: ({ tumble }) => `select bidder, count(*) as bids, window_start, window_end
      from ${tumble("bid", "arrival", 10)} group by bidder, window_start, window_end`,
    summary: "select bidder, sum(bids) as bids from actual group by bidder",
    note: "The windows follow the wall clock, so only each bidder's total is checked. Flink never emits the last one.",
  },
  // Each bid with a value from reference data.
  q13: {
    reads: ["bid", "side"],
    sql: "select b.auction, b.bidder, b.price, b.dateTime, s.value from bid as b join side as s on b.auction % 10000 = s.key",
    flink: `select b.auction, b.bidder, b.price, b.dateTime, s.value
      from (select *, auction % 10000 as slot from bid) as b
      join side for system_time as of b.dateTime as s on b.slot = s.key`,
    note: "Flink cannot look rows up in a file, so it joins the side input as a versioned table.",
  },
  // Several expressions on the bids in a range of prices.
  q14: {
    sql: `select auction, bidder, 0.908e0 * price as euros,
        case
          when hour(dateTime) between 8 and 18 then 'day'
          when hour(dateTime) <= 6 or hour(dateTime) >= 20 then 'night'
          else 'other'
        end as time_of_day,
        dateTime, extra, char_length(extra) - char_length(replace(extra, 'c', '')) as c_count
      from bid where 0.908e0 * price > 1000000 and 0.908e0 * price < 50000000`,
    note: "Both engines count the letter with built-in functions, in place of a user-defined one.",
  },
  // Bids, bidders and auctions for each day.
  q15: {
    sql: ({ day }) => `select ${day("dateTime")} as bid_day, ${BID_STATISTICS} from bid group by ${day("dateTime")}`,
  },
  // The same for each channel.
  q16: {
    sql: ({ day, minute }) => `select channel, ${day("dateTime")} as bid_day, max(${minute("dateTime")}) as last_minute,
      ${BID_STATISTICS} from bid group by channel, ${day("dateTime")}`,
  },
  // Bids and prices for each auction and day.
  q17: {
    sql: ({ day, mean }) => `select auction, ${day("dateTime")} as bid_day, ${countsByBand("*", "bids")},
        min(price) as lowest, max(price) as highest, ${mean("price")} as mean_price, sum(price) as total
      from bid group by auction, ${day("dateTime")}`,
  },
  // Each bidder's last bid on each auction.
  q18: {
    sql: `select ${BID} from (
        select ${BID}, row_number() over (partition by bidder, auction order by dateTime desc, price desc, extra) as rn from bid
      ) as ranked where rn <= 1`,
  },
  // The ten highest bids on each auction.
  q19: {
    sql: `select ${BID}, rn from (
        select ${BID}, row_number() over (partition by auction order by price desc, dateTime, bidder, extra) as rn from bid
      ) as ranked where rn <= 10`,
  },
  // The bids in one category, each with its auction.
  q20: {
    reads: ["bid", "auction"],
    sql: `select b.auction, b.bidder, b.price, b.channel, b.url, b.dateTime, b.extra, ${AUCTION_DETAILS}
      from bid as b join auction as a on b.auction = a.id where a.category = 10`,
  },
  // A channel's id, from its name or else from the address.
  q21: {
    sql: ({ extract, matches }) => `select auction, bidder, price, channel,
        case lower(channel)
          when 'apple' then '0' when 'google' then '1' when 'facebook' then '2' when 'baidu' then '3'
          else ${extract("url", CHANNEL_ID)}
        end as channel_id
      from bid where ${matches("url", CHANNEL_ID)} or lower(channel) in ('apple', 'google', 'facebook', 'baidu')`,
  },
  // The three folders in the address.
  q22: {
    sql: ({ part }) => `select auction, bidder, price, channel,
      ${part("url", "/", 4)} as dir1, ${part("url", "/", 5)} as dir2, ${part("url", "/", 6)} as dir3 from bid`,
  },
};

function spelled({ sql, reads = ["bid"], summary, note, ...own }) {
  const textFor = (engine) => {
    const text = own[engine] ?? sql;
    return typeof text === "function" ? text(DIALECTS[engine]) : text;
  };
  // Flink reserves these words.
  const flink = textFor("flink").replace(/\b(dateTime|key|value)\b/g, "`$1`");
  return { reads, summary, note, tidemark: textFor("tidemark"), duckdb: textFor("duckdb"), flink };
}

export const NEXMARK = Object.fromEntries(Object.entries(DEFINITIONS).map(([name, query]) => [name, spelled(query)]));

/** The tuning that Nexmark's own harness gives Flink. Without it, the aggregates emit a change for every bid. */
export const FLINK_SETTINGS = {
  "table.exec.mini-batch.enabled": "true",
  "table.exec.mini-batch.allow-latency": "2s",
  "table.exec.mini-batch.size": "50000",
  "table.optimizer.distinct-agg.split.enabled": "true",
};
