import { render } from "preact";
import { useEffect } from "preact/hooks";
import { call } from "./api.ts";
import { sentence } from "./format.ts";
import { usePolled } from "./hooks.ts";
import { CollectorPage } from "./pages/collector.tsx";
import { QueryPage } from "./pages/query.tsx";
import { SignIn } from "./pages/sign-in.tsx";
import { StreamsPage } from "./pages/streams.tsx";
import { TimePage } from "./pages/time.tsx";
import { ViewsPage } from "./pages/views.tsx";
import { linkTo, route } from "./route.ts";
import { isOnline, signOut, token } from "./session.ts";
import { switchTheme, theme } from "./theme.ts";

const PAGES = { query: QueryPage, streams: StreamsPage, views: ViewsPage, time: TimePage, collector: CollectorPage };

function Console() {
  const { page, params } = route.value;
  const current = Object.hasOwn(PAGES, page) ? (page as keyof typeof PAGES) : "query";
  const Page = PAGES[current];
  // This also notices when the server goes, and when it is back.
  const access = usePolled(() => call<{ access: string }>("v1/access"), "", 2000).data?.access;
  useEffect(() => {
    document.title = `${sentence(current)} · Tidemark`;
    if (access === "ingest") signOut("this token may only add rows, and the console needs one that reads");
  }, [current, access]);
  return (
    <>
      <header class="top">
        <span class="brand">
          <img src="console.svg" alt="" /> Tidemark
        </span>
        <nav aria-label="Pages">
          {Object.keys(PAGES).map((name) => (
            <a key={name} href={linkTo(name)} aria-current={name === current ? "page" : undefined}>
              {sentence(name)}
            </a>
          ))}
        </nav>
        <span role="status" class={`badge ${isOnline.value ? "running" : "failed"}`}>
          {!isOnline.value ? "Reconnecting…" : access === "read" ? "Read only" : "Connected"}
        </span>
        <button type="button" class="quiet" onClick={switchTheme}>
          {theme.value === "dark" ? "Light" : "Dark"}
        </button>
        <button type="button" class="quiet" onClick={() => signOut()}>
          Sign out
        </button>
      </header>
      <main>
        <Page params={params} />
      </main>
    </>
  );
}

const App = () => (token.value === null ? <SignIn /> : <Console key={token.value} />);

render(<App />, document.body);
