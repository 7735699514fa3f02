import { work } from "../job.js";
import { boss } from "./boss.js";

const start = () => boss.work("jobs", { pollingIntervalSeconds: 0.5 }, ([job]) => work(job.id, job.data.seconds));
await Promise.all([start(), start()]);
