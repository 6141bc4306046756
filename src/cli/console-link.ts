/** The link signs its reader in, so it goes to a terminal only, never into a log. */
export async function announceConsole({ url, token }: { url: string; token: string }, page = "/query?"): Promise<void> {
  const secret = process.stdout.isTTY ? `token=${encodeURIComponent(token)}` : "";
  process.stdout.write(`Its console is at ${`${url}/#${page}${secret}`.replace(/[?&]$/, "")}\n`);
}
