// What the Node workers and senders share.
import { appendFileSync } from "node:fs";
import process from "node:process";
import { setTimeout } from "node:timers/promises";

export async function work(id, seconds) {
  appendFileSync(process.env.JOBS, `begin ${id}\n`);
  await setTimeout(seconds * 1000);
  appendFileSync(process.env.JOBS, `end ${id}\n`);
}

/** Calls `send` as the arguments COUNT SECONDS DELAY ask, and prints each id that it returns. */
export async function sendAll(send) {
  const [count, seconds, delay] = process.argv.slice(2).map(Number);
  for (let sent = 0; sent < count; sent++) process.stdout.write(`${await send(seconds, delay, sent)}\n`);
}
