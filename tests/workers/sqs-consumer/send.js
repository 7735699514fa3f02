import { SendMessageCommand } from "@aws-sdk/client-sqs";
import { sendAll } from "../job.js";
import { queueUrl, sqs } from "./queue.js";

await sendAll(async (seconds, delay) => {
  const message = new SendMessageCommand({ QueueUrl: queueUrl, MessageBody: String(seconds), DelaySeconds: delay });
  return (await sqs.send(message)).MessageId;
});
