export default { test: { include: ["test/**/*.test.mjs"], testTimeout: 120_000 } };
