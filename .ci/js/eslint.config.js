import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  // What ships runs in a browser, inside the file that embeds it.
  { files: ["crates/*/src/**/*.js"], languageOptions: { sourceType: "script", globals: globals.browser } },
  { files: ["crates/viewer/page/*.js"], languageOptions: { globals: globals.browser } },
  // Tests run in Node, and hand functions to the page.
  { ignores: ["crates/*/src/**", "crates/viewer/page/**"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
