// Each entry is one CommonJS file. That starts in a third of the time of the modules, and V8 folds
// the constants of one scope into its code, whereas it loads an imported one at every use.
const bundle = (input, file) => ({
  input,
  platform: "node",
  external: /^[^./]/,
  output: { file, format: "cjs", codeSplitting: false, dynamicImportInCjs: false },
});

export default [bundle("./src/cli/main.ts", "dist/cli/main.cjs"), bundle("./src/worker.ts", "dist/worker.cjs")];
