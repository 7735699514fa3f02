import { sendAll } from "../job.js";
import { boss } from "./boss.js";

await sendAll((seconds, delay) => boss.send("jobs", { seconds }, delay ? { startAfter: delay } : {}));
await boss.stop({ graceful: false });
