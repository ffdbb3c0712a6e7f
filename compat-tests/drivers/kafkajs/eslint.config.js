// For all of the repository's JavaScript, from its root.

import js from "@eslint/js";

const PARSERS = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe", "createContextualFragment"];

export default [
  js.configs.recommended,
  {
    files: ["src/console/assets/**"],
    rules: {
      // The type checker knows the browser's names.
      "no-undef": "off",
      "no-restricted-properties": ["error", ...PARSERS.map((property) => ({ property, message: "Use dom.js." }))],
    },
  },
];
