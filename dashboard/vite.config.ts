import react from "@vitejs/plugin-react";
import { defineConfig, loadEnv } from "vite";

const GENERATED = "/*! Generated from dashboard/ by `make dashboard`. Do not edit. */";

export default defineConfig(({ mode }) => ({
  plugins: [react()],
  server: { proxy: { "/api": loadEnv(mode, ".", "AGENTTRACE_").AGENTTRACE_URL ?? "" } },
  build: {
    outDir: "../agenttrace/api/bundle",
    emptyOutDir: true,
    license: { fileName: "licenses.txt" },
    chunkSizeWarningLimit: 800,
    cssTarget: "chrome123",
    rolldownOptions: {
      output: {
        entryFileNames: "app.js",
        chunkFileNames: "[name]-[hash].js",
        assetFileNames: "app[extname]",
        postBanner: GENERATED,
      },
    },
  },
}));
