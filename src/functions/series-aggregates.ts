/** Aggregates that keep every row, and work on the whole series at the end. */

import { DAY } from "../data/calendar.ts";
import { commas, js } from "../data/code.ts";
import { orderValues } from "../data/compare.ts";
import { toNumber } from "../data/convert.ts";
import { FLOAT, NESTED } from "../data/types.ts";
import { isInstant, type Value } from "../data/value.ts";
import { runningTotals } from "./arrays.ts";
import { type Accumulator, type AggregateFunction, boxed } from "./definition.ts";
import { extended } from "./numeric-aggregates.ts";
import { checkedSize } from "./ranking.ts";
import { listing } from "./value-aggregates.ts";

/** `finish` gets each row's operands, in a list of its own. Those rows come in no order, so it must sort them. */
function series<Row extends Value[]>(finish: (rows: Row[]) => Value, boxesTimes = false): Accumulator {
  const result = (rows: readonly Row[] = []) => finish(rows.slice());
  return {
    slots: [],
    object: "bulky",
    add: ({ object }, args, program) =>
      js`(${object} ??= []).push([${commas(args.map((arg) => (boxesTimes ? boxed(arg, program) : arg.value)))}]);`,
    merge: ({ object }, other, program) => js`${object} = ${program.call(extended, object, other.object)};`,
    result: ({ object }, program) => program.call(result, object),
  };
}

const total = (numbers: readonly number[]): number => numbers.reduce((sum, x) => sum + x, 0);

type Weighted = readonly [x: number, weight: number];

/** A row is `x`, its time, the end if one is given, and its arrival order. */
function durations(rows: number[][]): Weighted[] {
  rows.sort((a, b) => a[1] - b[1] || orderValues(a.slice(-2), b.slice(-2)));
  return rows
    .map((row, i): Weighted => [row[0], (rows[i + 1]?.[1] ?? row[row.length > 4 ? 2 : 1]) - row[1]])
    .filter(([, weight]) => weight > 0);
}

function weightedMedian(values: Weighted[], totalWeight: number): number {
  let weight = 0;
  for (const [x, own] of values.sort(([a], [b]) => orderValues(a, b))) {
    weight += own;
    if (weight >= totalWeight / 2) return x;
  }
  return NaN;
}

function timeWeighted(
  name: string,
  finish: (values: Weighted[], totalWeight: number) => number,
  results: readonly string[],
): AggregateFunction {
  const accumulator = series((rows: number[][]) => {
    const values = durations(rows);
    return values.length === 0 ? null : finish(values, total(values.map(([, weight]) => weight)));
  });
  return {
    names: [`${name}_time_weighted`],
    params: ["x:float", "time:time", "end:time?"],
    returns: FLOAT,
    byArrival: true,
    accumulator: () => accumulator,
    summary: `\`${name}\` with each value weighted by the time until the next. The last lasts until \`end\`, or has no weight.`,
    examples: ["", ", to_time(21)"].map((end, i) => [
      `round(${name}_time_weighted(x, to_time(x)${end}), 2)`,
      results[i],
    ]),
  };
}

function histogram(rows: number[][], bins: number): Value[] {
  const values = Float64Array.from(rows, ([x]) => x)
    .filter(Number.isFinite)
    .sort();
  if (values.length === 0 || bins === 0) return [];
  const [low, high] = [values[0], values[values.length - 1]];
  const count = low === high ? 1 : bins;
  const edge = (i: number) => (i === count ? high : low + ((high - low) * i) / count);
  let next = 0;
  return Array.from({ length: count }, (_, i) => {
    const first = next;
    while (next < values.length && (i === count - 1 || values[next] < edge(i + 1))) next++;
    return [edge(i), edge(i + 1), next - first];
  });
}

/** Keeps both ends, and from each bucket between the point that spans the largest triangle with its neighbours. */
function downsampled(points: Value[][], size: number): Value[] {
  points.sort(orderValues);
  if (points.length <= size) return points;
  const last = points.length - 1;
  if (size < 3) return [points[0], points[last]].slice(0, size);
  const [xs, ys] = [0, 1].map((axis) =>
    points.map(({ [axis]: value }) => (isInstant(value) ? value.ms : Number(toNumber(value)))),
  );
  const bucketStart = (bucket: number) => Math.floor((bucket * (last - 1)) / (size - 2)) + 1;
  const chosen = [0];
  for (let bucket = 0; bucket < size - 2; bucket++) {
    const [previous, start, end] = [chosen[bucket], bucketStart(bucket), bucketStart(bucket + 1)];
    const [dx, dy] = [xs, ys].map((axis) => {
      const following = axis.slice(end, bucketStart(bucket + 2));
      return total(following) / following.length - axis[previous];
    });
    const area = (i: number) => Math.abs(dx * (ys[i] - ys[previous]) - dy * (xs[i] - xs[previous]));
    let best = start;
    for (let i = start + 1; i < end; i++) if (area(i) > area(best)) best = i;
    chosen.push(best);
  }
  return [...chosen, last].map((i) => points[i]);
}

const MOST_ITERATIONS = 200;

/** Newton's method on the logarithm of the growth, so that no step can take the rate below -100%. */
function rateOfReturn(rows: number[][], guess: number): number | null {
  if (!rows.some(([amount]) => amount > 0) || !rows.some(([amount]) => amount < 0)) return null;
  rows.sort((a, b) => a[1] - b[1] || a[0] - b[0]);
  const years = rows.map(([, ms]) => (Math.floor(ms / DAY) - Math.floor(rows[0][1] / DAY)) / 365);
  let growth = Math.log1p(guess);
  for (let i = 0; i < MOST_ITERATIONS; i++) {
    const worth = rows.map(([amount], row) => amount * Math.exp(-growth * years[row]));
    const step = total(worth) / total(worth.map((value, row) => value * years[row]));
    growth += Math.max(-1, Math.min(1, step));
    if (Math.abs(step) < 1e-11) return Math.expm1(growth);
  }
  return null;
}

export const SERIES_AGGREGATES: readonly AggregateFunction[] = [
  {
    names: ["moving_sum"],
    params: ["x:number"],
    returns: NESTED,
    byArrival: true,
    accumulator: () => listing(runningTotals),
    summary: "The running totals in arrival order.",
    examples: [["moving_sum(x)", "[3,4,12,15]"]],
  },
  timeWeighted("avg", (values, weight) => total(values.map(([x, own]) => x * own)) / weight, ["2.43", "6.05"]),
  timeWeighted("median", weightedMedian, ["3", "8"]),
  {
    names: ["histogram"],
    params: ["x:float", "bins:count"],
    returns: NESTED,
    rowArguments: 1,
    accumulator: ([bins]) => {
      const count = checkedSize(bins);
      return series((rows: number[][]) => histogram(rows, count));
    },
    summary: "Tuples `(lower, upper, count)` for bins of one width, from the least finite value to the greatest.",
    examples: [["histogram(x, 2)", "[[1,4.5,3],[4.5,8,1]]"]],
  },
  {
    names: ["lttb", "largest_triangle_three_buckets"],
    params: ["x:any", "y:any", "n:count"],
    returns: NESTED,
    rowArguments: 2,
    accumulator: ([n]) => {
      const size = checkedSize(n);
      return series((points) => downsampled(points, size), true);
    },
    summary: "At most `n` points `(x, y)`, of numbers or times, that keep the shape of the series for a chart.",
    examples: [["lttb(x, x * x, 3)", "[[1,1],[3,9],[8,64]]"]],
  },
  {
    names: ["xirr"],
    params: ["amount:float", "date:time", "guess:float?"],
    returns: FLOAT,
    rowArguments: 2,
    accumulator: ([guess = 0.1]) => series((rows: number[][]) => rateOfReturn(rows, Number(guess))),
    summary:
      "The yearly rate at which payments on these days are worth 0 together, sought from `guess` (0.1). NULL if none is found.",
    examples: [["round(xirr(if(x = 1, -100, 55), if(x = 1, '2026-01-01', '2027-01-01')), 6)", "1.2"]],
  },
];
