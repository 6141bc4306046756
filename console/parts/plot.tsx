import { useLayoutEffect, useRef } from "preact/hooks";
import uPlot from "uplot";
import { DAY, SECOND } from "../../src/data/calendar.ts";
import { compact } from "../format.ts";
import { colorOf, theme } from "../theme.ts";

export type PlotOptions = Omit<uPlot.Options, "width" | "height">;

function timeTick(ms: number, stepMs: number): string {
  const [day, clock] = new Date(ms).toISOString().split("T");
  return stepMs >= DAY || ms % DAY === 0 ? day : clock.slice(0, stepMs < SECOND ? 12 : 8);
}

export const axisOf = (kind: "time" | "number", more: uPlot.Axis = {}): uPlot.Axis => ({
  stroke: colorOf("muted"),
  font: `12px ${colorOf("sans")}`,
  labelFont: `12px ${colorOf("sans")}`,
  grid: { stroke: colorOf("grid"), width: 1 },
  ticks: { show: false },
  values: (_, ticks, _axis, _space, step) =>
    ticks.map((tick) => (kind === "time" ? timeTick(tick, step) : step >= tick / 100 ? compact(tick) : tick)),
  ...more,
});

/** Calls `draw` to add marks within the plot's area. */
export const overlay = (draw: (plot: uPlot) => void): uPlot.Hooks.Arrays => ({
  draw: [
    (plot) => {
      const { ctx, bbox } = plot;
      ctx.save();
      ctx.beginPath();
      ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
      ctx.clip();
      ctx.setLineDash([]);
      draw(plot);
      ctx.restore();
    },
  ],
});

/** The options are made again only when `shape` or the theme changes. */
export function Plot(props: { label: string; shape: string; options(): PlotOptions; data: uPlot.AlignedData }) {
  const box = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot | null>(null);
  useLayoutEffect(() => {
    const element = box.current as HTMLDivElement;
    const size = () => ({ width: element.clientWidth, height: innerWidth < 700 ? 240 : 320 });
    const usual: Partial<PlotOptions> = {
      ms: 1,
      padding: [10, 30, 0, 0],
      tzDate: (ms) => uPlot.tzDate(new Date(ms), "Etc/UTC"),
      cursor: { y: false, drag: { x: false } },
    };
    const made = new uPlot({ ...usual, ...props.options(), ...size() }, props.data, element);
    const observer = new ResizeObserver(() => requestAnimationFrame(() => made.setSize(size())));
    observer.observe(element);
    plot.current = made;
    return () => {
      observer.disconnect();
      made.destroy();
    };
  }, [props.shape, theme.value]);
  useLayoutEffect(() => plot.current?.setData(props.data), [props.data]);
  return <div ref={box} class="plot" role="img" aria-label={props.label} />;
}
