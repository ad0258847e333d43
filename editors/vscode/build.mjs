// Bundles the extension, its webview and its tests into dist/.

import { cpSync, rmSync } from "node:fs";

import { build } from "esbuild";

const node = { bundle: true, platform: "node", target: "node20", logLevel: "warning" };

rmSync("dist", { recursive: true, force: true });
cpSync("../../protos/ecluse", "dist/protos/ecluse", { recursive: true });
await Promise.all([
  build({
    ...node,
    entryPoints: ["src/extension.ts"],
    outfile: "dist/extension.js",
    external: ["vscode"],
    minify: true,
  }),
  build({ entryPoints: ["src/webview/main.ts"], outfile: "dist/webview.js", bundle: true }),
  build({
    ...node,
    entryPoints: ["test/**/*.test.ts"],
    entryNames: "[name]",
    outdir: "dist",
    packages: "external",
    sourcemap: "inline",
  }),
]);
