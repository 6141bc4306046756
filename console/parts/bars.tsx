export interface Bar {
  readonly label: string;
  readonly value: number;
  readonly title: string;
  readonly tone?: "late" | undefined;
}

const MOST_LABELS = innerWidth < 700 ? 6 : 11;

/** With `showsTail`, heights go by the square root, so that rare values can be seen beside the common one. */
export function Bars({
  label,
  bars,
  showsTail,
  mostLabels = MOST_LABELS,
}: {
  label: string;
  bars: readonly Bar[];
  showsTail?: boolean;
  mostLabels?: number;
}) {
  const most = Math.max(1, ...bars.map(({ value }) => value));
  const labelEvery = Math.ceil(bars.length / mostLabels);
  return (
    <div class="bars" role="img" aria-label={label}>
      {bars.map((bar, i) => (
        <div key={i} title={bar.title}>
          {bar.value > 0 && (
            <i class={bar.tone} style={{ height: `${100 * (bar.value / most) ** (showsTail ? 0.5 : 1)}%` }} />
          )}
          {i % labelEvery === 0 && <small>{bar.label}</small>}
        </div>
      ))}
    </div>
  );
}

/** Labelled values, one under another. */
export function Ranking({ items }: { items: readonly { label: string; value: number; text: string }[] }) {
  const most = Math.max(...items.map(({ value }) => Math.abs(value))) || 1;
  return (
    <ul class="ranking">
      {items.map(({ label, value, text }, i) => (
        <li key={i}>
          <span>{label}</span>
          <i class={value < 0 ? "late" : undefined} style={{ width: `${(100 * Math.abs(value)) / most}%` }} />
          <b>{text}</b>
        </li>
      ))}
    </ul>
  );
}
