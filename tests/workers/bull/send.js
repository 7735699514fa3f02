import console from "node:console";
import process from "node:process";
import Queue from "bull";

const [count, seconds] = process.argv.slice(2).map(Number);
const queue = new Queue("jobs", process.env.BROKER_URL);
for (let sent = 0; sent < count; sent++) console.log((await queue.add({ seconds })).id);
await queue.close();
