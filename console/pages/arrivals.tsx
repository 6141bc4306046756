import { useMemo, useRef } from "preact/hooks";
import uPlot from "uplot";
import { SECOND } from "../../src/data/calendar.ts";
import { axisOf, overlay, Plot, type PlotOptions } from "../parts/plot.tsx";
import { colorOf } from "../theme.ts";
import type { Arrival } from "../timing.ts";

/** Times this many spans of the middle rows away are drawn at the edge, so that a wrong clock does not flatten the rest. */
const OUTLIER_SPANS = 1;

function timeRangeOf(arrivals: readonly Arrival[]): [number, number] {
  const times = arrivals.map(({ time }) => time).sort((a, b) => a - b);
  const [low, high] = [0.1, 0.9].map((share) => times[Math.round(share * (times.length - 1))]);
  const reach = OUTLIER_SPANS * (high - low);
  const near = times.filter((time) => time >= low - reach && time <= high + reach);
  const [first, last] = [near[0], near[near.length - 1]];
  const margin = Math.max(SECOND, 0.04 * (last - first));
  return [first - margin, last + margin];
}

/** Each row's event time against its arrival, and the watermark that a delay gives. */
export function Arrivals({ arrivals, delayMs }: { arrivals: readonly Arrival[]; delayMs: number }) {
  // Rows that were loaded at once have only an order.
  const isByTime = arrivals[arrivals.length - 1].arrived - arrivals[0].arrived >= SECOND;
  const picture = useMemo(() => {
    const points = arrivals
      .map(({ arrived, position, time, latest }) => ({
        x: isByTime ? arrived : position,
        time,
        watermark: latest === null ? null : latest - delayMs,
      }))
      .sort((a, b) => a.x - b.x);
    const data: uPlot.AlignedData = [points.map(({ x }) => x), points.map(({ watermark }) => watermark)];
    return { points, data, range: timeRangeOf(arrivals) };
  }, [arrivals, delayMs]);
  const latest = useRef(picture);
  latest.current = picture;

  const drawRows = (plot: uPlot) => {
    const { points, range } = latest.current;
    const [inTime, late, radius] = [colorOf("series-2"), colorOf("series-1"), 2.2 * uPlot.pxRatio];
    plot.ctx.globalAlpha = 0.65;
    for (const { x, time, watermark } of points) {
      const y = plot.valToPos(Math.min(range[1], Math.max(range[0], time)), "y", true);
      plot.ctx.fillStyle = watermark !== null && time < watermark ? late : inTime;
      plot.ctx.beginPath();
      plot.ctx.arc(plot.valToPos(x, "x", true), y, radius, 0, 2 * Math.PI);
      plot.ctx.fill();
    }
  };
  const options = (): PlotOptions => ({
    legend: { show: false },
    cursor: { show: false },
    scales: {
      x: {
        time: isByTime,
        range: (_, low, high) => [low - (high - low || 100) / 100, high + (high - low || 100) / 100],
      },
      y: { time: true, range: () => latest.current.range },
    },
    axes: [
      axisOf(isByTime ? "time" : "number", {
        label: isByTime ? "Arrival time (UTC)" : "Order of arrival",
        space: 90,
        size: 32,
      }),
      axisOf("time", { label: "Event time (UTC)", space: 45, size: 76 }),
    ],
    series: [{}, { stroke: colorOf("text"), fill: colorOf("shade"), width: 1.5, points: { show: false } }],
    hooks: overlay(drawRows),
  });
  return (
    <>
      <Plot
        label="Event time against arrival, with the watermark"
        shape={String(isByTime)}
        options={options}
        data={picture.data}
      />
      <p class="key">
        <span class="in-time">In time</span>
        <span class="late">Behind the watermark</span>
        <span class="line">Watermark</span>
      </p>
    </>
  );
}
