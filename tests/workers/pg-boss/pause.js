// With pg-boss 12: `pause` sends two jobs and pauses their queue, and `resume` lets it run again.
import process from "node:process";
import { PgBoss } from "pg-boss-12";

const [url, verb] = process.argv.slice(2);
const boss = await new PgBoss(url).start();
if (verb === "pause") {
  await boss.createQueue("jobs");
  await boss.send("jobs");
  await boss.send("jobs");
  await boss.pauseQueue("jobs");
} else {
  await boss.resumeQueue("jobs");
}
await boss.stop({ graceful: false });
