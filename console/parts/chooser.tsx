import type { ComponentChildren } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { linkTo } from "../route.ts";

export interface Choice {
  readonly name: string;
  readonly detail: ComponentChildren;
}

/** A list of streams or views, beside the one that is chosen. */
export function Chooser(props: {
  page: string;
  choices: readonly Choice[];
  chosen: string | undefined;
  extra?: ComponentChildren;
  children: ComponentChildren;
}) {
  const list = useRef<HTMLElement>(null);
  // On a phone the list scrolls sideways.
  useEffect(
    () => void list.current?.querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" }),
    [props.chosen],
  );
  return (
    <div class="chooser">
      <nav ref={list} aria-label="Choices">
        {props.choices.map(({ name, detail }) => (
          <a key={name} href={linkTo(props.page, { name })} aria-current={name === props.chosen}>
            <b>{name}</b>
            <small>{detail}</small>
          </a>
        ))}
        {props.extra}
      </nav>
      <div class="stack">{props.children}</div>
    </div>
  );
}

/** The one that the link names, or else the first. */
export const chosenOf = <T extends { name: string }>(items: readonly T[], params: URLSearchParams): T | undefined =>
  items.find(({ name }) => name === params.get("name")) ?? items[0];
