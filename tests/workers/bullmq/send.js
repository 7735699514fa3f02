import process from "node:process";
import { Queue } from "bullmq";
import { sendAll } from "../job.js";

const queue = new Queue("jobs", { connection: { url: process.env.BROKER_URL } });
await sendAll(async (seconds, delay, number) => {
  const job = await queue.add("work", { seconds }, { delay: delay * 1000, priority: number % 3 });
  return job.id;
});
await queue.close();
