/** The small pieces that every page is made of. */

import type { ComponentChildren } from "preact";
import type { ErrorDetails } from "../../src/data/errors.ts";
import type { HostValue } from "../../src/data/host-values.ts";
import { sentence, textOf } from "../format.ts";

type Parent = { children?: ComponentChildren };
export type PageProps = { params: URLSearchParams };

export const Card = (props: Parent & { title: string; note?: ComponentChildren; actions?: ComponentChildren }) => (
  <section class="card" aria-label={props.title}>
    <header>
      <div>
        <h2>{props.title}</h2>
        {props.note && <p class="note">{props.note}</p>}
      </div>
      {props.actions && <div class="actions">{props.actions}</div>}
    </header>
    {props.children}
  </section>
);

export const Heading = ({ title, children }: Parent & { title: string }) => (
  <header class="heading">
    <h1>{title}</h1>
    <div class="actions">{children}</div>
  </header>
);

export const Empty = ({ children }: Parent) => <p class="empty">{children}</p>;

export const Badge = ({ status }: { status: string }) => <span class={`badge ${status}`}>{status}</span>;

export const Failure = ({ error }: { error: ErrorDetails | undefined }) =>
  error && (
    <p class="failure" role="alert">
      {error.message}
      {error.hint && <span>{sentence(error.hint)}</span>}
    </p>
  );

export const Figures = ({ of }: { of: Record<string, string> }) => (
  <dl class="figures">
    {Object.entries(of).map(([label, value]) => (
      <div key={label}>
        <dt>{label}</dt>
        <dd>{value}</dd>
      </div>
    ))}
  </dl>
);

const MOST_CELL_CHARACTERS = 500;

export function Cell({ value, children }: Parent & { value: HostValue }) {
  const text = textOf(value).slice(0, MOST_CELL_CHARACTERS);
  return (
    <td class={value === null ? "null" : undefined} title={text.length > 40 ? text : undefined}>
      {text}
      {children}
    </td>
  );
}

/** A keyboard can scroll it. */
export const Scroller = ({ label, ...rest }: Parent & { label: string; onScroll?: (event: Event) => void }) => (
  // biome-ignore lint/a11y/noNoninteractiveTabindex: a region that scrolls must take the focus.
  <section class="scroller" tabIndex={0} aria-label={label} {...rest} />
);

export function Table(props: { label: string; heads: readonly string[]; rows: HostValue[][]; empty?: string }) {
  if (props.rows.length === 0) return <Empty>{props.empty}</Empty>;
  return (
    <Scroller label={props.label}>
      <table>
        <thead>
          <tr>
            {props.heads.map((head) => (
              <th key={head}>{head}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {props.rows.map((row, i) => (
            <tr key={i}>
              {row.map((value, column) => (
                <Cell key={column} value={value} />
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </Scroller>
  );
}

export function Tabs<T extends string>(props: {
  names: readonly T[];
  chosen: T;
  onChoose: (name: NoInfer<T>) => void;
}) {
  return (
    <div class="tabs">
      {props.names.map((name) => (
        <button key={name} type="button" aria-pressed={name === props.chosen} onClick={() => props.onChoose(name)}>
          {name}
        </button>
      ))}
    </div>
  );
}
