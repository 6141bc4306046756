import { useEffect, useState } from "preact/hooks";
import type { ErrorDetails } from "../src/data/errors.ts";
import { detailsOf, isOutage, RETRY_MS } from "./api.ts";
import { compact } from "./format.ts";

export const pause = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));

/** A slow answer is asked for less often, so that a page never takes much of the server. */
const REST_FACTOR = 8;

export interface Polled<T> {
  readonly data?: T;
  /** The answer before, and how long before, for rates. */
  readonly earlier?: { readonly data: T; readonly seconds: number } | undefined;
  readonly error?: ErrorDetails;
}

/** Loads again and again while the page is visible, and anew when `key` changes. */
export function usePolled<T>(load: () => Promise<T>, key = "", everyMs = 1000): Polled<T> {
  const [state, setState] = useState<Polled<T> & { key: string }>({ key });
  useEffect(() => {
    let isWanted = true;
    let last: { data: T; at: number } | undefined;
    const poll = async () => {
      try {
        const [data, at] = [await load(), performance.now()];
        if (isWanted) setState({ key, data, earlier: last && { data: last.data, seconds: (at - last.at) / 1000 } });
        last = { data, at };
      } catch (error) {
        if (isWanted && !isOutage(error)) setState({ key, error: detailsOf(error) });
      }
    };
    void (async () => {
      while (isWanted) {
        const begun = performance.now();
        if (!document.hidden || last === undefined) await poll();
        await pause(Math.max(everyMs, Math.min(60_000, REST_FACTOR * (performance.now() - begun))));
      }
    })();
    return () => (isWanted = false);
  }, [key]);
  return state.key === key ? state : {};
}

/** How fast a count in the answers grows, per second. It takes two answers to know. */
export const rateOf = <T>({ data, earlier }: Polled<T>, read: (data: T) => number | null | undefined): string =>
  data && earlier && read(data) !== null
    ? compact(Math.max(0, ((read(data) ?? 0) - (read(earlier.data) ?? Infinity)) / earlier.seconds))
    : "–";

/** Runs what a button does, and keeps its failure. */
export function useAction() {
  const [state, setState] = useState<{ isBusy?: boolean; error?: ErrorDetails }>({});
  const run = (action: () => Promise<unknown>): void => {
    setState({ isBusy: true });
    action().then(
      () => setState({}),
      (error) => setState({ error: detailsOf(error) }),
    );
  };
  return { ...state, run };
}

/** Loads once, waiting out an outage. */
export function useOnce<T>(load: () => Promise<T>): Polled<T> {
  const [state, setState] = useState<Polled<T>>({});
  useEffect(() => {
    let isWanted = true;
    const attempt = async (): Promise<void> => {
      try {
        if (isWanted) setState({ data: await load() });
      } catch (error) {
        if (isOutage(error)) setTimeout(attempt, RETRY_MS);
        else setState({ error: detailsOf(error) });
      }
    };
    void attempt();
    return () => (isWanted = false);
  }, []);
  return state;
}
