/** The place in the console is the URL's fragment, such as `#/views?name=hourly`. */

import { signal } from "@preact/signals";
import { signIn } from "./session.ts";

function read(): { page: string; params: URLSearchParams } {
  const [, page, query] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash) as RegExpExecArray;
  const params = new URLSearchParams(query);
  const token = params.get("token");
  if (token !== null) {
    params.delete("token");
    history.replaceState(null, "", linkTo(page, Object.fromEntries(params)));
    signIn(token);
  }
  return { page, params };
}

export const linkTo = (page: string, params: Record<string, string> = {}): string =>
  `#/${page}?${new URLSearchParams(params)}`.replace(/\?$/, "");

export const route = signal(read());
addEventListener("hashchange", () => (route.value = read()));
