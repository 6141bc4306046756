/** Keeps passwords out of what is shown. */

const SETTING = /\b(password|token)(\s*=\s*)('(?:[^'\\]|\\.|'')*'?|"(?:[^"]|"")*"?|[^\s,;&']+)/gis;
const IN_URL = /(\w:\/\/[^\s:/']*:)([^\s']*)(?=@)/g;
const WEBHOOK_PATH = /(\burl\s*=\s*'https?:\/\/[^/?#']*[/?#])([^']*)/gi;

/** With `keepsLength`, places in the text stay the same. */
export function withoutSecrets(text: string, keepsLength = false): string {
  const hidden = (secret: string) => (keepsLength ? secret.replace(/[^\n]/g, "*") : "***");
  const quoted = (value: string) =>
    /^['"]/.test(value) ? value[0] + hidden(value.slice(1, -1)) + value[0] : hidden(value);
  return text
    .replace(SETTING, (_, name, equals, value) => name + equals + quoted(value))
    .replace(IN_URL, (_, before, password) => before + hidden(password))
    .replace(WEBHOOK_PATH, (_, before, path) => before + hidden(path));
}

export const hasSecrets = (sql: string): boolean => /\bexternal\b/i.test(sql) && withoutSecrets(sql) !== sql;
