/** Code that sends events to a collector. What the user typed goes in as a literal of each language. */

const js = JSON.stringify;
const shell = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`;

export const pixelQuery = (appId: string): string =>
  `i?${new URLSearchParams({ e: "pv", p: "web", tv: "pixel", aid: appId })}`;

export const SNIPPETS = {
  Browser: (url: string, appId: string) => `// npm install @snowplow/browser-tracker
import { newTracker, trackPageView } from "@snowplow/browser-tracker";

newTracker("tidemark", ${js(url)}, { appId: ${js(appId)} });
trackPageView();`,
  "Node.js": (url: string, appId: string) => `// npm install @snowplow/node-tracker
import { buildPageView, newTracker } from "@snowplow/node-tracker";

const tracker = newTracker({ namespace: "tidemark", appId: ${js(appId)} }, { endpoint: ${js(url)}, bufferSize: 1 });
tracker.track(buildPageView({ pageUrl: "https://example.com/" }));`,
  Pixel: (url: string, appId: string) =>
    `<img src="${encodeURI(url)}/${pixelQuery(appId)}" width="1" height="1" alt="">`,
  curl: (url: string, appId: string) => `curl -o /dev/null ${shell(`${url}/${pixelQuery(appId)}`)}`,
};
