/** Functions whose value for a row follows from the rows before it: lag, ranks, and aggregates OVER a frame. */

import type { Unit } from "../data/calendar.ts";
import { intervalMs } from "../data/calendar.ts";
import type { Span } from "../data/errors.ts";
import { fail } from "../data/errors.ts";
import { ANY, BOOL, FLOAT, INT, isNumeric, isTemporal, NULL } from "../data/types.ts";
import type * as ast from "../sql/ast.ts";
import { aggregateCall, aggregateValue, bindAggregate } from "./bind-aggregate.ts";
import { numberOf, unitOf } from "./bind-arguments.ts";
import { eventTiming, timePolicy, withWatermark } from "./bind-clock.ts";
import { bindAs, locate, scalarCall } from "./bind-expression.ts";
import { formOf } from "./bind-operators.ts";
import { fixedMs, isInMilliseconds } from "./bind-window.ts";
import { aggregateNameOf } from "./call-kinds.ts";
import { DELTA_FIELD } from "./catalog.ts";
import { coerce, labelOf } from "./coercion.ts";
import { isLive } from "./context.ts";
import type { Draft } from "./draft.ts";
import type { Expr, Ref } from "./expr.ts";
import { calculate, choose, compare, float, literal, logic, orElse } from "./expr.ts";
import type { SortKey } from "./nodes.ts";
import { indexOf, rising } from "./nodes.ts";
import { dropLate, flowOf, inArrivalOrder, inSortedOrder, inTimeOrder, pinReads, place } from "./placement.ts";
import type { Closed, Scheme, Windowing } from "./relation.ts";
import type { RowsScope } from "./rows.ts";
import { Rows } from "./rows.ts";
import type { Analytic, AnalyticCall, Lag, Numbering, Top } from "./stateful-nodes.ts";

const LONGEST_LAG = 100_000;

/** Where rows have been put for a function, and what it needs to know of that. */
type Placed = Pick<Analytic, "keys" | "time" | "peers" | "expiry">;

export function bindAnalytic(scope: RowsScope, call: ast.Call): Expr {
  const { context } = scope;
  const { args, span, over } = call;
  const name = call.name.toLowerCase();
  if (["lag", "lead", "lags", "neighbor"].includes(name) || (name === "last" && over?.duration))
    return bindLag(scope, name, call);
  if (name === "isfirst") return bindIsFirst(scope, call);
  if (aggregateNameOf(context, call) !== undefined) return bindFrame(scope, call);
  if (args.length > Number(name === "monotonic"))
    fail("arguments", `these are not the arguments of ${name}`, span, `write ${name}() OVER (ORDER BY …)`);
  if (name === "row_number" && over?.orderBy.length) return bindRowNumber(scope, call, over);
  const kind = name === "rank" || name === "dense_rank" ? name : "row_number";
  const number = addNumbering(scope, kind, arrange(scope, call, { hasPeers: kind !== "row_number" }));
  return name === "monotonic"
    ? calculate(number, "+", literal((args[0] ? numberOf(args[0], "the start") : 0) - 1, INT))
    : number;
}

function addAnalytic(rows: Rows, placed: Placed, call: AnalyticCall): void {
  rows.addStateful({ kind: "analytic", ...placed, call }, {}, () => {});
}

export function addNumbering(
  rows: Rows,
  kind: Numbering["kind"],
  placed: Placed,
  output = rows.context.namer.ref(INT, kind),
): Ref {
  addAnalytic(rows, placed, { kind, output });
  return output;
}

const keysOf = (scope: RowsScope, over: ast.Over | undefined): readonly Ref[] =>
  over?.partitionBy.length ? over.partitionBy.map((key) => scope.define(key)) : scope.substreamKeys;

const sortKeysOf = (scope: RowsScope, orderBy: readonly ast.Ordering[]): SortKey[] =>
  orderBy.map(({ expr, ...direction }) => ({ ref: scope.define(expr), ...direction }));

/** If the keys hold a window's start or end, its end, which the watermark will reach when all its rows are there. */
export function windowEndAmong(rows: Rows, keys: readonly Ref[]): Ref | undefined {
  const { closed, windowing, isRunning, inputs } = rows.relation;
  const isAmong = (window: Closed | Windowing) => [window.start, window.end].some((bound) => indexOf(keys, bound) >= 0);
  if (windowing?.shape.kind === "grid" && isAmong(windowing)) {
    dropLate(rows, { ...windowing.timing, time: windowing.end }, "its window had closed", -1);
    return windowing.end;
  }
  const isUnsettled = isRunning || (closed?.isEarly && isLive(rows.context, inputs));
  // Windows of different lengths may share a start.
  return closed && !isUnsettled && (indexOf(keys, closed.end) >= 0 || (isAmong(closed) && closed.longestMs < Infinity))
    ? closed.end
    : undefined;
}

/** Whether rows can be given in this order as the watermark moves. */
function followsTime({ context, relation }: Rows, [first]: readonly SortKey[], span: Span): boolean {
  if (first.descending || !isInMilliseconds(first.ref.type) || relation.updates) return false;
  return (
    isLive(context, relation.inputs) ||
    (relation.timeline !== undefined && timePolicy(context, relation.inputs, span) !== undefined)
  );
}

const LATE_REASON = "the rows after it in time had been given their values";

interface Arranging {
  readonly hasPeers?: boolean;
  readonly isReversed?: boolean;
  /** Set for ASA's functions, which go by event time. */
  readonly durationMs?: number | undefined;
}

function arrange(
  scope: RowsScope,
  call: ast.Call,
  { hasPeers = false, isReversed = false, durationMs }: Arranging,
): Placed {
  const { over, span } = call;
  const keys = keysOf(scope, over);
  if (durationMs !== undefined) {
    const timing = eventTiming(scope, span);
    const { time } = timing;
    dropLate(scope, timing, LATE_REASON);
    inTimeOrder(scope, keys, time);
    scope.change({ timing: () => ({ time, watermark: undefined }), isUntimed: false });
    return { keys, time, peers: undefined, expiry: { time, ms: durationMs + 1 } };
  }
  const order = sortKeysOf(scope, over?.orderBy ?? []);
  if (order.length > 0 || isReversed) return arrangeSorted(scope, keys, order, { hasPeers, isReversed }, span);
  const end = windowEndAmong(scope, keys);
  inArrivalOrder(scope, keys);
  return { keys, time: undefined, peers: undefined, expiry: end && { time: end, ms: 1 } };
}

function arrangeSorted(
  rows: Rows,
  keys: readonly Ref[],
  written: readonly SortKey[],
  { hasPeers, isReversed }: Arranging,
  span: Span,
): Placed {
  const { context, relation } = rows;
  const reversed = (key: SortKey): SortKey => ({ ...key, descending: !key.descending, nullsFirst: !key.nullsFirst });
  const order = isReversed ? [...written, ...rows.arrivalKeys()].map(reversed) : written;
  const end = windowEndAmong(rows, keys);
  const all = [...(end ? [rising(end)] : []), ...order];
  const peerKeys = hasPeers ? all.length : undefined;
  if (end === undefined && !isReversed && followsTime(rows, order, span)) {
    const [{ ref }, ...then] = order;
    rows.steps.require(ref, `${ref.label} is missing, so the row has no place in time`);
    const timing = withWatermark(rows, ref, span);
    dropLate(rows, timing, LATE_REASON);
    inTimeOrder(rows, keys, timing.time, then, peerKeys);
    rows.change({
      timingOf: (time) => (time.id === ref.id ? { time: timing.time, watermark: undefined, behindMs: 0 } : undefined),
      isUntimed: true,
    });
  } else if (end === undefined && isLive(context, relation.inputs)) {
    fail(
      "never_ends",
      "rows that are still coming cannot be put in this order",
      span,
      "order by a time, rising, or add window_end to PARTITION BY",
    );
  } else inSortedOrder(rows, keys, { keys: all, release: end ? "watermark" : "end", waitMs: 0, peerKeys });
  return {
    keys,
    time: order[0].ref,
    peers: hasPeers ? all.map(({ ref }) => ref) : undefined,
    expiry: end && { time: end, ms: 1 },
  };
}

function bindRowNumber(scope: RowsScope, { span }: ast.Call, over: ast.Over): Ref {
  const { context } = scope;
  const [keys, order] = [keysOf(scope, over), sortKeysOf(scope, over.orderBy)];
  const rank = context.namer.ref(INT, "row_number");
  const end = windowEndAmong(scope, keys);
  if (end === undefined && followsTime(scope, order, span))
    return addNumbering(scope, "row_number", arrangeSorted(scope, keys, order, {}, span), rank);
  const { inputs, updates } = scope.relation;
  const isUpdating = end === undefined && (isLive(context, inputs) || updates !== undefined);
  const ties = scope.arrivalKeys();
  const live = isUpdating
    ? {
        arrival: scope.arrivalRefs(),
        append: scope.appendRef(),
        sign: updates?.delta,
        identity: updates?.identity,
        delta: context.namer.ref(INT, DELTA_FIELD),
      }
    : undefined;
  pinReads(context, scope.relation);
  if (isUpdating) inArrivalOrder(scope, keys);
  else place(scope, keys);
  const placed = scope.current;
  const spec: Top = {
    kind: "top",
    keys,
    order: [...order, ...ties],
    limit: Infinity,
    due: end,
    live,
    rank,
    showsRank: true,
  };
  const all = (): Draft => {
    if (isUpdating)
      fail(
        "never_ends",
        "every row that comes could change this row_number() for all",
        span,
        "keep the first few in an outer query, as in WHERE n <= 10",
      );
    const rows = new Rows(context, { ...placed, windowing: undefined });
    inSortedOrder(rows, keys, {
      keys: [...(end ? [rising(end)] : []), ...order],
      release: end ? "watermark" : "end",
      waitMs: 0,
    });
    addNumbering(
      rows,
      "row_number",
      { keys, time: undefined, peers: undefined, expiry: end && { time: end, ms: 1 } },
      rank,
    );
    return rows.steps;
  };
  scope.rebase(
    { kind: "ranking", top: { kind: "stateful", input: scope.steps, routing: placed.scheme as Scheme, spec }, all },
    {
      isInOrder: false,
      isInRounds: isUpdating && placed.isInRounds,
      sortedBy: undefined,
      timingOf: undefined,
      isUntimed: placed.closed === undefined,
      ...(live && { arrival: () => live.arrival, updates: { delta: live.delta, isExplicit: true } }),
    },
  );
  return rank;
}

function countOf(arg: ast.Expr | undefined, least: number, sign = 1): number {
  const count = arg ? sign * numberOf(arg, "the number of rows") + 0 : 1;
  if (Number.isInteger(count) && count >= least && count <= LONGEST_LAG) return count;
  return fail("arguments", `this is a whole number from ${sign * least} to ${sign * LONGEST_LAG}`, arg?.span);
}

function addLag(
  scope: RowsScope,
  call: ast.Call,
  value: Ref,
  own: Pick<Lag, "from" | "to" | "isList">,
  arranging: Arranging,
): Lag {
  const { context } = scope;
  const condition = call.over?.when && bindAs(scope, call.over.when, BOOL);
  const when = condition && scope.steps.define(condition, "WHEN");
  const label = labelOf(context, call.span);
  const [output, found] = [
    context.namer.ref(own.isList ? { kind: "nested", shape: "array" } : value.type, label),
    context.namer.ref(BOOL, label),
  ];
  const lag: Lag = { kind: "lag", ...own, value, when, reachMs: arranging.durationMs ?? Infinity, output, found };
  const placed = arrange(scope, call, arranging);
  addAnalytic(scope, arranging.durationMs === undefined ? { ...placed, time: undefined } : placed, lag);
  return lag;
}

function bindLag(scope: RowsScope, name: string, call: ast.Call): Expr {
  const { context } = scope;
  const { args, over, span } = call;
  const isList = name === "lags";
  const counts = isList ? 2 : name === "last" ? 0 : 1;
  if (args.length < (isList ? 3 : 1) || args.length > counts + 2)
    fail(
      "arguments",
      `these are not the arguments of ${call.name}`,
      span,
      `write ${name}(value${["", ", rows", ", from, to"][counts]} [, default])`,
    );
  const from = counts === 0 ? 0 : countOf(args[1], 0, name === "neighbor" ? -1 : 1);
  const to = isList ? countOf(args[2], Math.max(from, 1)) : from;
  const durationMs = over?.duration && intervalMs(over.duration);
  const value = scope.define(args[0]);
  const { output, found } = addLag(
    scope,
    call,
    value,
    { from, to, isList },
    { durationMs, isReversed: name === "lead" },
  );
  const fallback = args[counts + 1] ? locate(scope, args[counts + 1]) : { expr: literal(null, NULL), span };
  if (isList) return scalarCall(context, "array_resize", output, float(to - from + 1), coerce(context, fallback, ANY));
  return args[counts + 1] ? formOf(context, "if", span, found, output, fallback.expr) : output;
}

/** A row is the first of its interval unless the one before it was in the same. */
function bindIsFirst(scope: RowsScope, call: ast.Call): Expr {
  const { context } = scope;
  const { args, span } = call;
  if (args.length !== 2) fail("arguments", "these are not the arguments of ISFIRST", span, "write ISFIRST(minute, 10)");
  const durationMs = fixedMs({ unit: unitOf(args[0], false) as Unit, count: numberOf(args[1], "the length") }, span);
  const { time } = eventTiming(scope, span);
  const interval = scope.steps.define(
    scalarCall(context, "ceil", calculate(time, "/", float(durationMs), FLOAT)),
    "interval",
  );
  const { output, when } = addLag(scope, call, interval, { from: 1, to: 1, isList: false }, { durationMs });
  const isNew = orElse(logic("not", compare(output, "=", interval)), literal(true, BOOL));
  return choose(when ? logic("and", when, isNew) : isNew, literal(1, INT), literal(0, INT));
}

function bindFrame(scope: RowsScope, call: ast.Call): Expr {
  const { context } = scope;
  const { over, span } = call;
  if (scope.relation.updates?.isExplicit)
    fail("unsupported", "an aggregate OVER rows cannot take one back", span, "use GROUP BY");
  const durationMs = over?.duration && intervalMs(over.duration);
  const isOrdered = durationMs === undefined && Boolean(over?.orderBy.length);
  const { unit, reach } =
    durationMs !== undefined
      ? { unit: "range" as const, reach: durationMs }
      : (over?.frame ?? { unit: isOrdered ? "range" : "rows", reach: Infinity });
  const hasPeers = unit === "range" && durationMs === undefined;
  if (hasPeers && reach < Infinity) {
    const [key, ...others] = sortKeysOf(scope, over?.orderBy ?? []);
    if (
      key === undefined ||
      others.length > 0 ||
      key.descending ||
      !(isNumeric(key.ref.type) || isTemporal(key.ref.type))
    )
      fail(
        "arguments",
        "RANGE with a distance needs ORDER BY one number or time, rising",
        span,
        "cast the key to its type",
      );
    scope.steps.require(key.ref, `${key.ref.label} is missing, so the row is in no range`);
  }
  return aggregateValue(context, bindAggregate(scope, call), span, (bound) => {
    const label = labelOf(context, span);
    // The arguments are computed before the rows move, while a fault can still name its line.
    const own = aggregateCall(scope, bound, label, []);
    const placed = arrange(scope, call, { hasPeers, durationMs });
    const place = bound.byArrival
      ? aggregateCall(scope, { ...bound, args: [] }, label, [float(0), addNumbering(scope, "row_number", placed)]).args
      : [];
    addAnalytic(scope, placed, {
      kind: "frame",
      call: { ...own, args: [...own.args, ...place] },
      unit,
      reach,
      output: own.output,
    });
    return own.output;
  });
}

/** Counts a streaming aggregate's emissions from 0: each window that closes is one, and so is each tick. */
export function bindEmitVersion(rows: Rows, span: Span): Expr {
  const { closed, isGrouped, isRunning } = rows.relation;
  if (!isGrouped)
    fail("misplaced_aggregate", "emit_version() counts the results of an aggregate, and this is none", span);
  const peers = closed && !isRunning ? [closed.end] : [];
  const release = flowOf(rows.context, rows.relation);
  inSortedOrder(rows, [], { keys: peers.map(rising), release, waitMs: 0, peerKeys: peers.length });
  rows.change({ isInOrder: true });
  return calculate(
    addNumbering(rows, "dense_rank", { keys: [], time: undefined, peers, expiry: undefined }),
    "-",
    literal(1, INT),
  );
}
