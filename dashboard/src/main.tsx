import { QueryClientProvider } from "@tanstack/react-query";
import { StrictMode } from "react";
import { createRoot } from "react-dom/client";

import { queryClient } from "./api/queries";
import { App } from "./App";
import "./styles/theme.css";
import "./styles/parts.css";
import "./styles/layout.css";
import "./styles/run.css";

// The second click of a double click would land on whatever the first one brought under the pointer.
addEventListener(
  "click",
  (event) => {
    const button = event.detail > 1 && (event.target as Element).closest("button");
    if (!button || button.closest(".slider, .graph")) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);

createRoot(document.getElementById("root")!).render(
  <StrictMode>
    <QueryClientProvider client={queryClient}>
      <App />
    </QueryClientProvider>
  </StrictMode>,
);
