import { useState } from "preact/hooks";
import { fromWire } from "../../src/database/wire.ts";
import { textOf } from "../format.ts";
import { Cell, Empty, Failure, Scroller } from "../parts/basics.tsx";
import { isNumeric, type KeptRow } from "./kept-rows.ts";
import { type Run, watched } from "./run.ts";

/** As style.css has it. */
const ROW_PIXELS = 30;
const DRAWN_ROWS = 24;
/** How long a correction stands out. */
export const FRESH_MS = 4000;

function Row({ row: { values, amends }, numeric }: { row: KeptRow; numeric: readonly boolean[] }) {
  return (
    <tr class={amends && (Date.now() - amends.at < FRESH_MS ? "amended fresh" : "amended")}>
      {values.map((value, i) => {
        const before = amends && numeric[i] && textOf(fromWire(amends.values[i]));
        return (
          <Cell key={i} value={fromWire(value)}>
            {before && before !== textOf(fromWire(value)) && <small>was {before}</small>}
          </Cell>
        );
      })}
    </tr>
  );
}

/** Only the rows in sight are drawn. A live query has its newest at the top. */
export function ResultTable({ run, empty }: { run: Run; empty: string }) {
  const { kept, isLive, error } = watched(run);
  const { columns } = kept;
  const [scrolled, setScrolled] = useState(0);
  const total = kept.rows.length;
  const first = Math.max(0, Math.min(Math.floor(scrolled / ROW_PIXELS) - 4, total - DRAWN_ROWS));
  const drawn = Array.from({ length: Math.min(DRAWN_ROWS, total) }, (_, i) => first + i);
  const numeric = columns.map(isNumeric);
  const gap = (rows: number) => rows > 0 && <tr style={{ height: `${rows * ROW_PIXELS}px` }} />;
  return (
    <>
      <Failure error={error} />
      {total === 0 ? (
        !error && <Empty>{empty}</Empty>
      ) : (
        <Scroller label="Rows" onScroll={({ target }) => setScrolled((target as HTMLElement).scrollTop)}>
          <table class="rows" aria-rowcount={total}>
            <thead>
              <tr>
                {columns.map(({ name, type }, i) => (
                  <th key={i} title={type}>
                    {name}
                  </th>
                ))}
              </tr>
            </thead>
            <tbody>
              {gap(first)}
              {drawn.map((place, i) => (
                <Row key={i} row={kept.rows[isLive ? total - 1 - place : place]} numeric={numeric} />
              ))}
              {gap(total - first - drawn.length)}
            </tbody>
          </table>
        </Scroller>
      )}
    </>
  );
}
