import js from "@eslint/js";
import globals from "globals";

// The page's scripts are concatenated into one, so they share these top-level names.
const SHARED_NAMES = [
  ...["data", "isServed", "getElement", "createElement", "postJson", "toHex", "pluralize", "addDays"],
  ...["formatDay", "formatDuration", "formatHour", "urlState", "coverage", "author", "outbox", "createId"],
  ...["verdictStore", "player", "cardList", "serverActions"],
];

export default [
  { ignores: [".venv/"] },
  {
    ...js.configs.recommended,
    files: ["templates/*.js"],
    languageOptions: {
      sourceType: "script",
      globals: { ...globals.browser, ...Object.fromEntries(SHARED_NAMES.map((name) => [name, "readonly"])) },
    },
    rules: {
      ...js.configs.recommended.rules,
      "no-redeclare": ["error", { builtinGlobals: false }],
      "no-unused-vars": ["error", { vars: "local", ignoreRestSiblings: true }],
    },
  },
];
