import process from "node:process";
import { Consumer } from "sqs-consumer";
import { work } from "../job.js";
import { queueUrl, sqs } from "./queue.js";

async function handleMessage(message) {
  await work(message.MessageId, Number(message.Body));
  return message;
}

const consumer = Consumer.create({ sqs, queueUrl, handleMessage, waitTimeSeconds: 1 });
consumer.start();
process.on("SIGTERM", () => consumer.stop());
