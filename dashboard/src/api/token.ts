import { useSyncExternalStore } from "react";

const KEY = "agenttrace.token";
const listeners = new Set<() => void>();

export const getToken = () => localStorage.getItem(KEY);

let refused = false;
export const wasRefused = () => refused;

/** It is forgotten, so that nothing goes on asking with it. */
export const refuseToken = () => setToken(null, true);

export function setToken(token: string | null, isRefusal = false) {
  refused = isRefusal;
  if (token) localStorage.setItem(KEY, token);
  else localStorage.removeItem(KEY);
  listeners.forEach((listener) => listener());
}

export function useToken() {
  return useSyncExternalStore((listener) => {
    listeners.add(listener);
    return () => listeners.delete(listener);
  }, getToken);
}

/** `agenttrace ui` puts the token in the fragment, which a browser sends nowhere. */
function takeTokenFromAddress() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  history.replaceState(null, "", location.pathname + location.search);
  setToken(token);
}

takeTokenFromAddress();
addEventListener("hashchange", takeTokenFromAddress);
addEventListener("storage", () => listeners.forEach((listener) => listener()));
