import { useQueryClient } from "@tanstack/react-query";
import { useEffect } from "react";
import { Route, Switch, useLocation } from "wouter";

import { isPassing, useIdentity } from "./api/queries";
import { useToken } from "./api/token";
import { FleetPage } from "./pages/FleetPage";
import { MemoryPage } from "./pages/MemoryPage";
import { NeedsYouPage } from "./pages/NeedsYouPage";
import { RunsPage } from "./pages/RunsPage";
import { SchedulesPage } from "./pages/SchedulesPage";
import { SignIn } from "./pages/SignIn";
import { Fallback } from "./parts/Fallback";
import { Header } from "./parts/Header";
import { Empty, Loaded } from "./parts/Loaded";
import { Notices } from "./parts/Notices";
import { Page } from "./parts/Page";
import { RunPage } from "./run/RunPage";
import { NewRunPage } from "./start/NewRunPage";

export function App() {
  const token = useToken();
  return token ? <Session key={token} /> : <SignIn />;
}

function Session() {
  const identity = useIdentity();
  const [path] = useLocation();
  const cache = useQueryClient();
  useEffect(() => () => cache.clear(), [cache]); // the next token may be another tenant's
  return (
    <>
      <a className="skip" href="#main">
        Skip to the content
      </a>
      <Header />
      <main id="main" tabIndex={-1}>
        <Loaded query={identity}>
          {() => (
            <Fallback key={path} otherwise={<Empty>This view has failed. Reload the page.</Empty>}>
              <Routes />
            </Fallback>
          )}
        </Loaded>
      </main>
      <Notices outage={identity.data && isPassing(identity.error) ? identity.error : null} />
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
      <Route path="/schedules" component={SchedulesPage} />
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
