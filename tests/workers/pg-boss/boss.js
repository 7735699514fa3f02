import process from "node:process";
import PgBoss from "pg-boss";

export const boss = await new PgBoss(process.env.BROKER_URL).start();
await boss.createQueue("jobs");
