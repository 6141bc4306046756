import type { Stateful } from "../plan/stateful-nodes.ts";
import { AnalyticOperator } from "./analytic.ts";
import { ChangesOperator } from "./changes.ts";
import { CorrectedSessions } from "./corrected-sessions.ts";
import { DedupOperator } from "./dedup.ts";
import { gridWindows } from "./grid-windows.ts";
import { KeyClockOperator } from "./key-clock.ts";
import type { WindowKind, WindowTools } from "./key-windows.ts";
import { KeyWindowsOperator } from "./key-windows.ts";
import { LiveTopOperator } from "./live-top.ts";
import { MatchOperator } from "./match.ts";
import type { Host, Operator, StatefulOperator } from "./operator.ts";
import { OrderOperator } from "./order.ts";
import { RowJoinOperator } from "./row-join.ts";
import { Sessions } from "./sessions.ts";
import { slidingWindows } from "./sliding-windows.ts";
import { TopOperator } from "./top.ts";
import { VersionJoinOperator } from "./version-join.ts";

function windowKind(tools: WindowTools): WindowKind {
  const { shape } = tools.spec;
  if (shape.kind === "grid") return gridWindows(shape, tools);
  if (shape.kind === "sliding") return slidingWindows(shape.sizeMs, tools);
  return tools.closed ? new CorrectedSessions(shape, tools) : new Sessions(shape, tools);
}

export function statefulOperator(node: Stateful, next: Operator, host: Host): StatefulOperator {
  const { spec } = node;
  switch (spec.kind) {
    case "order":
      return new OrderOperator({ ...node, spec }, next, host);
    case "clock":
      return new KeyClockOperator({ ...node, spec }, next, host);
    case "analytic":
      return new AnalyticOperator({ ...node, spec }, next, host);
    case "dedup":
      return new DedupOperator({ ...node, spec }, next, host);
    case "changes":
      return new ChangesOperator({ ...node, spec }, next, host);
    case "top":
      return spec.live
        ? new LiveTopOperator({ ...node, spec }, spec.live, next, host)
        : new TopOperator({ ...node, spec }, next, host);
    case "windows":
      return new KeyWindowsOperator({ ...node, spec }, next, host, windowKind);
    case "match":
      return new MatchOperator({ ...node, spec }, next, host);
    case "join":
      return new RowJoinOperator({ ...node, spec }, next, host);
    case "versions":
      return new VersionJoinOperator({ ...node, spec }, next, host);
  }
}
