/** The histograms of the Time page. */

import { DAY, HOUR, MINUTE, SECOND } from "../../src/data/calendar.ts";
import { covering, type Histogram, SHARES, spelled, totalOf } from "../../src/database/lateness.ts";
import { count, counted, percent, signedLength } from "../format.ts";
import { Bars } from "../parts/bars.tsx";
import { Card, Empty, Table } from "../parts/basics.tsx";
import type { DeviceClock } from "../timing.ts";

const times = (unit: number, ...factors: number[]) => factors.map((factor) => factor * unit);
const DELAYS = [
  ...[0, 100, 200, 500],
  ...times(SECOND, 1, 2, 3, 5, 7, 10, 15, 20, 30, 45),
  ...times(MINUTE, 1, 2, 5, 10, 30),
  ...times(HOUR, 1, 3, 6, 12),
  ...times(DAY, 1, 7, 30, 365),
];
const FEWEST_DELAYS = 8;
const CLOCK_BOUNDS = [SECOND, 10 * SECOND, MINUTE, HOUR, DAY, Infinity];

const rowsWithin = (histogram: Histogram, above: number, upTo: number): number =>
  totalOf(histogram.filter(([ms]) => ms > above && ms <= upTo));

export function Lateness({
  disorder,
  delayMs,
  onDelay,
}: {
  disorder: Histogram;
  delayMs: number;
  onDelay(ms: number): void;
}) {
  const [total, most] = [totalOf(disorder), covering(disorder, 1)];
  const enough = DELAYS.find((ms) => ms >= most) ?? most;
  const usual = DELAYS.filter((ms, i) => ms < enough || i < FEWEST_DELAYS);
  const delays = [...new Set([...usual, enough, delayMs])].sort((a, b) => a - b);
  const caught = rowsWithin(disorder, -1, delayMs);
  const bars = delays.map((ms, i) => {
    const value = rowsWithin(disorder, delays[i - 1] ?? -1, ms);
    const tone = ms > delayMs ? ("late" as const) : undefined;
    return { label: spelled(ms), value, tone, title: `Up to ${spelled(ms)} behind: ${counted(value, "row")}` };
  });
  const needs = Object.entries(SHARES).map(([label, share]) => `${spelled(covering(disorder, share))} for ${label}`);
  return (
    <Card title="Lateness" note="How far rows are behind the latest time. Slide to try a delay.">
      <Bars label="Rows by lateness" bars={bars} showsTail />
      <input
        type="range"
        aria-label="Delay"
        aria-valuetext={spelled(delayMs)}
        style={{ margin: `0 calc(${50 / delays.length}% - 8px)` }}
        max={delays.length - 1}
        value={delays.indexOf(delayMs)}
        onInput={({ currentTarget }) => onDelay(delays[currentTarget.valueAsNumber])}
      />
      <output>
        A delay of <b>{spelled(delayMs)}</b> catches <b>{percent(caught / total)}</b> of {counted(total, "row")}, and
        leaves <b>{count(total - caught)}</b> behind.
      </output>
      <p class="note">It takes {needs.join(", ")}.</p>
    </Card>
  );
}

export function ClockErrors({ clock, devices }: { clock: Histogram; devices: readonly DeviceClock[] }) {
  const side = (sign: number) =>
    CLOCK_BOUNDS.slice(1).map((bound, i) => {
      const from = CLOCK_BOUNDS[i];
      const value = rowsWithin(
        clock.map(([ms, rows]) => [sign * ms, rows]),
        from,
        bound,
      );
      const title = `Over ${spelled(from)} ${sign < 0 ? "behind" : "ahead"}: ${counted(value, "row")}`;
      return { label: signedLength(sign * from), value, title, tone: "late" as const };
    });
  const right = rowsWithin(clock, -SECOND - 1, SECOND);
  const bars = [
    ...side(-1).reverse(),
    { label: "right", value: right, title: `Within 1s: ${counted(right, "row")}` },
    ...side(1),
  ];
  return (
    <Card title="Device clocks" note="Each device's clock against the collector's, when it sent its events.">
      {clock.length === 0 ? (
        <Empty>No row has both collector_tstamp and dvce_sent_tstamp, as events from trackers do.</Empty>
      ) : (
        <Bars label="Rows by clock error" bars={bars} showsTail />
      )}
      {devices.length > 0 && (
        <div class="short">
          <Table
            label="Worst clocks"
            heads={["Device", "Clock error", "Events"]}
            rows={devices.map(({ device, error, events }) => [
              device,
              signedLength(Math.round(error / 100) * 100),
              events,
            ])}
          />
        </div>
      )}
    </Card>
  );
}
