import { LogOut, Moon, Sun } from "lucide-react";
import { useState } from "react";
import { Link, useLocation } from "wouter";

import { useIdentity, useNeeds } from "../api/queries";
import { setToken } from "../api/token";
import { count } from "../format";

const THEME = "agenttrace.theme";
const root = document.documentElement;
root.dataset.theme = localStorage.getItem(THEME) ?? "";

export function Header() {
  const identity = useIdentity().data;
  const [path] = useLocation();
  const section = path.startsWith("/runs/") || path === "/new" ? "/" : path;
  const amount = useNeeds(0).data?.total;
  const link = (href: string, name: string, badge = 0) => (
    <Link href={href} aria-current={section === href ? "page" : undefined}>
      {name} {badge > 0 && <span className="badge">{count(badge)}</span>}
    </Link>
  );
  return (
    <header className="top">
      <Link href="/" className="brand">
        <img src="/icon.svg" alt="" /> AgentTrace
      </Link>
      <nav aria-label="Main">
        {link("/", "Runs")}
        {link("/needs-you", "Needs you", amount)}
        {link("/schedules", "Schedules")}
        {link("/memory", "Memory")}
        {link("/fleet", "Fleet")}
      </nav>
      <span className="muted who">{identity && `${identity.role} of ${identity.tenant}`}</span>
      <ThemeSwitch />
      <button
        className="plain"
        aria-label="Sign out"
        title="Sign out"
        onClick={() => {
          sessionStorage.clear();
          setToken(null);
        }}
      >
        <LogOut />
      </button>
    </header>
  );
}

function ThemeSwitch() {
  const [isDark, setDark] = useState(() =>
    root.dataset.theme
      ? root.dataset.theme === "dark"
      : matchMedia("(prefers-color-scheme: dark)").matches,
  );
  const other = isDark ? "light" : "dark";
  const label = `Use the ${other} theme`;
  const change = () => {
    root.setAttribute("data-theme", other);
    localStorage.setItem(THEME, other);
    setDark(!isDark);
  };
  return (
    <button className="plain" aria-label={label} title={label} onClick={change}>
      {isDark ? <Sun /> : <Moon />}
    </button>
  );
}
