import { QueryClientProvider } from "@tanstack/react-query";
import { StrictMode } from "react";
import { createRoot } from "react-dom/client";

import { queryClient } from "./api/queries";
import { App } from "./App";
import { guardClicks } from "./pointer";
import "./styles/theme.css";
import "./styles/parts.css";
import "./styles/layout.css";
import "./styles/run.css";
import "./styles/task.css";

guardClicks();

createRoot(document.getElementById("root")!).render(
  <StrictMode>
    <QueryClientProvider client={queryClient}>
      <App />
    </QueryClientProvider>
  </StrictMode>,
);
