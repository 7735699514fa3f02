import { CreateQueueCommand, SQSClient } from "@aws-sdk/client-sqs";

export const sqs = new SQSClient({ useQueueUrlAsEndpoint: false });
const creation = new CreateQueueCommand({ QueueName: "jobs", Attributes: { VisibilityTimeout: "600" } });
export const { QueueUrl: queueUrl } = await sqs.send(creation);
