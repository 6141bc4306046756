import { DuckDBInstance } from "@duckdb/node-api";

const COLUMNS = `{ts: 'timestamp', device: 'varchar', region: 'varchar', visitor: 'bigint', reading: 'double',
  status: 'int', path: 'varchar'}`;

const quoted = (text) => `'${text.replaceAll("'", "''")}'`;

/** DuckDB in this process, on two threads and told the schema. Its start-up is not timed, and it writes no file. */
export async function openDuckDb() {
  const db = await (await DuckDBInstance.create(":memory:", { threads: "2" })).connect();
  const rowsOf = async (sql) => (await db.runAndReadAll(sql)).getRows();
  return {
    /** Seconds. The result stays in a table, for `check`. */
    async time(sql, path) {
      const reader = path.endsWith(".csv") ? "read_csv($, header = true" : "read_json($, format = 'newline_delimited'";
      await db.run(
        `create or replace view r as from ${reader.replace("$", () => quoted(path))}, columns = ${COLUMNS})`,
      );
      const begun = performance.now();
      await db.run(`create or replace table expected as ${sql}`);
      return (performance.now() - begun) / 1000;
    },

    /** Throws unless a file of JSON Lines holds just the rows of the last query timed. */
    async check(path) {
      const columns = await rowsOf("select column_name, column_type from (describe expected)");
      const types = columns.map(([name, type]) => `${name}: '${type}'`).join(", ");
      // Sums of floats differ in their last bits with the order of adding. The offset keeps halves off the boundary.
      const list = columns
        .map(([name, type]) => (type === "DOUBLE" ? `round(${name} + 1.234567e-7, 5)` : name))
        .join(", ");
      const actual = `select ${list} from read_json(${quoted(path)}, format = 'newline_delimited', columns = {${types}})`;
      const expected = `select ${list} from expected`;
      const [[differing]] = await rowsOf(
        `select count(*) from ((${actual} except all ${expected}) union all (${expected} except all ${actual}))`,
      );
      if (differing > 0n) throw new Error(`${differing} rows differ from DuckDB's`);
    },
  };
}
