import process from "node:process";
import { Worker } from "bullmq";
import { work } from "../job.js";

const connection = { url: process.env.BROKER_URL };
const worker = new Worker("jobs", (job) => work(job.id, job.data.seconds), { connection, concurrency: 2 });
process.on("SIGTERM", () => worker.close());
