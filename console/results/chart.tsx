import { useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { fromWire } from "../../src/database/wire.ts";
import { counted, textOf } from "../format.ts";
import { Ranking } from "../parts/bars.tsx";
import { Figures, Tabs } from "../parts/basics.tsx";
import { axisOf, overlay, Plot, type PlotOptions } from "../parts/plot.tsx";
import { colorOf } from "../theme.ts";
import { barsOf, type Lines, linesOf, rolesOf } from "./chart-data.ts";
import { type Run, watched } from "./run.ts";
import { FRESH_MS } from "./table.tsx";

/** A series with this name is the shaded ground that the others are held against. */
const REFERENCE = "truth";

const colorAt = (index: number): string => colorOf(`series-${index + 1}`);

/** Rings each point that has just been corrected, with a stroke from where it was. */
function drawAmendments(plot: uPlot, { amendments, series }: Lines): void {
  const { ctx } = plot;
  for (const amendment of amendments) {
    const freshness = 1 - (Date.now() - amendment.at) / FRESH_MS;
    const index = series.findIndex(({ name }) => name === amendment.series);
    if (freshness <= 0 || !plot.series[index + 1]?.show) continue;
    const x = plot.valToPos(amendment.time, "x", true);
    const [from, to] = [amendment.before, amendment.after].map((value) => plot.valToPos(value, "y", true));
    ctx.globalAlpha = freshness;
    ctx.strokeStyle = colorAt(index);
    ctx.lineWidth = 1.5 * uPlot.pxRatio;
    ctx.stroke(new Path2D(`M${x} ${from}V${to}`));
    ctx.beginPath();
    ctx.arc(x, to, 5 * uPlot.pxRatio, 0, 2 * Math.PI);
    ctx.stroke();
  }
}

function LineChart({ lines, measure }: { lines: Lines; measure: string }) {
  const latest = useRef(lines);
  latest.current = lines;
  const names = lines.series.map(({ name }) => name);
  const options = (): PlotOptions => ({
    axes: [axisOf("time", { space: 90, size: 32 }), axisOf("number", { size: 48 })],
    scales: { y: { range: (_, low, high) => uPlot.rangeNum(Math.min(0, low), Math.max(0, high), 0.1, true) } },
    series: [
      { label: "UTC", value: (_, ms) => (ms === null ? "" : textOf(new Date(ms))) },
      ...names.map(
        (label, i): uPlot.Series => ({
          label,
          spanGaps: true,
          value: (_, value) => value ?? "",
          points: { show: () => latest.current.times.length < 30 },
          ...(label === REFERENCE
            ? { stroke: colorOf("muted"), fill: colorOf("shade"), width: 1, dash: [4, 4] }
            : { stroke: colorAt(i), width: 2 }),
        }),
      ),
    ],
    hooks: overlay((plot) => drawAmendments(plot, latest.current)),
  });
  const data: uPlot.AlignedData = [lines.times, ...lines.series.map(({ values }) => values)];
  return (
    <>
      <Plot label={`${measure} over time`} shape={JSON.stringify(names)} options={options} data={data} />
      {lines.amendments.length > 0 && <p class="note center">A ring marks a result that has just been amended.</p>}
      {lines.seriesLeftOut > 0 && (
        <p class="note center">The chart leaves out {counted(lines.seriesLeftOut, "more line")}.</p>
      )}
    </>
  );
}

/** Numbers over time are lines, numbers by label are bars, and numbers alone are figures. */
export function ResultChart({ run }: { run: Run }) {
  const { kept, isLive } = watched(run);
  const [chosen, choose] = useState("");
  const { columns, rows } = kept;
  const { time, labels, measures } = rolesOf(columns);
  if (measures.length === 0 || rows.length === 0) return null;
  if (time === undefined && labels.length === 0) {
    const figures = measures.map((i) => [columns[i].name, textOf(fromWire(rows[rows.length - 1].values[i]))]);
    return isLive || rows.length === 1 ? <Figures of={Object.fromEntries(figures)} /> : null;
  }
  const measure = measures.find((i) => columns[i].name === chosen) ?? measures[0];
  const { name } = columns[measure];
  return (
    <div class="chart">
      {measures.length > 1 && <Tabs names={measures.map((i) => columns[i].name)} chosen={name} onChoose={choose} />}
      {time === undefined ? (
        <Ranking items={barsOf(rows, labels, measure)} />
      ) : (
        <LineChart lines={linesOf(rows, time, labels, measure, name)} measure={name} />
      )}
    </div>
  );
}
