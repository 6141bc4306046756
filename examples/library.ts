// A live query from TypeScript. Node 22.18 and later run it as it is: node examples/library.ts
import { open } from "tidemark";

interface Minute {
  readonly start: Date;
  readonly room: string;
  readonly celsius: number;
}

const db = await open();
await db.exec(`
  create stream temperatures (room string, celsius float64, taken datetime64(3))
  settings event_time_column = 'taken'`);

const minutes = await db.query<Minute>(`
  select window_start as start, room, max(celsius) as celsius
  from tumble(temperatures, 1m)
  group by window_start, room
  emit after window close with delay 10s`);

for (const [time, celsius] of [
  ["09:00:20", 20.5],
  ["09:01:05", 21],
  ["09:00:55", 22.5], // Out of order, but within the delay.
  ["09:01:30", 21.5], // Closes the first minute.
  ["09:00:40", 30], // Late.
] as const) {
  await db.insert("temperatures", [{ room: "lab", celsius, taken: new Date(`2026-03-02T${time}Z`) }]);
}

await db.idle();
await minutes.close();
for await (const { start, room, celsius } of minutes) console.log(`${start.toISOString()} ${room} ${celsius}`);
console.log(`${minutes.stats.late} late`);
await db.close();
