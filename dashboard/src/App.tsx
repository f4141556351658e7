import { useQueryClient } from "@tanstack/react-query";
import { useEffect } from "react";
import { Route, Switch } from "wouter";

import { ApiError } from "./api/client";
import { isPassing, useIdentity } from "./api/queries";
import { useToken } from "./api/token";
import { FleetPage } from "./pages/FleetPage";
import { MemoryPage } from "./pages/MemoryPage";
import { NeedsYouPage } from "./pages/NeedsYouPage";
import { NewRunPage } from "./pages/NewRunPage";
import { RunsPage } from "./pages/RunsPage";
import { SignIn } from "./pages/SignIn";
import { Header } from "./parts/Header";
import { Empty, Loaded } from "./parts/Loaded";
import { Page } from "./parts/Page";
import { RunPage } from "./run/RunPage";

export function App() {
  const token = useToken();
  return token ? <Session key={token} /> : <SignIn />;
}

function Session() {
  const identity = useIdentity();
  const cache = useQueryClient();
  useEffect(() => () => cache.clear(), [cache]); // the next token may be another tenant's
  if (identity.error instanceof ApiError && identity.error.status === 401) {
    return <SignIn wasRefused />;
  }
  return (
    <>
      <a className="skip" href="#main">
        Skip to the content
      </a>
      <Header />
      <main id="main" tabIndex={-1}>
        {identity.data && isPassing(identity.error) && (
          <p className="notice warning" role="alert">
            {identity.error?.message} This page catches up when it is back.
          </p>
        )}
        <Loaded query={identity}>{() => <Routes />}</Loaded>
      </main>
    </>
  );
}

function Routes() {
  return (
    <Switch>
      <Route path="/" component={RunsPage} />
      <Route path="/new" component={NewRunPage} />
      <Route path="/runs/:run">{({ run }) => <RunPage key={run} run={run} />}</Route>
      <Route path="/needs-you" component={NeedsYouPage} />
      <Route path="/memory" component={MemoryPage} />
      <Route path="/fleet" component={FleetPage} />
      <Route>
        <Page title="Not found">
          <Empty>There is no such page.</Empty>
        </Page>
      </Route>
    </Switch>
  );
}
