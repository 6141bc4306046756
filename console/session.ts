import { signal } from "@preact/signals";

const KEY = "tidemark.token";

/** It lasts as long as the tab. */
export const token = signal(sessionStorage.getItem(KEY));
export const signOutReason = signal<string | undefined>(undefined);
export const isOnline = signal(true);

export function signIn(secret: string): void {
  if (/^[!-~]+$/.test(secret)) {
    sessionStorage.setItem(KEY, secret);
    token.value = secret;
  } else signOut("a token is printable ASCII, without spaces");
}

export function signOut(reason?: string): void {
  sessionStorage.removeItem(KEY);
  signOutReason.value = reason;
  token.value = null;
}
