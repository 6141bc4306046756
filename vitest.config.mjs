export default {
  test: { include: ["test/**/*.test.mjs"], testTimeout: 120_000, execArgv: ["--disable-warning=TidemarkWarning"] },
};
