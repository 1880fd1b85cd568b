// sqs-consumer as a worker daemon. Arguments: queue URL, application port, connections, consumers.
import http from "node:http";
import https from "node:https";
import { SQSClient } from "@aws-sdk/client-sqs";
import { Consumer } from "sqs-consumer";

const [queueUrl, port, connections, consumers] = process.argv.slice(2);
const agent = new http.Agent({ keepAlive: true, maxSockets: Number(connections) });
const pool = { keepAlive: true, maxSockets: 256 };
const sqs = new SQSClient({
  useQueueUrlAsEndpoint: false,
  requestHandler: { httpAgent: new http.Agent(pool), httpsAgent: new https.Agent(pool) },
});

const post = (message) =>
  new Promise((resolve) => {
    const headers = { "Content-Type": "application/json", "X-Aws-Sqsd-Msgid": message.MessageId };
    http
      .request({ host: "127.0.0.1", port, method: "POST", agent, headers }, (answer) => {
        answer.resume().on("end", () => resolve(answer.statusCode === 200 && message));
      })
      .on("error", () => resolve(false))
      .end(message.Body);
  });

for (let n = 0; n < Number(consumers); n++) {
  Consumer.create({
    queueUrl,
    sqs,
    batchSize: 10,
    waitTimeSeconds: 20,
    messageAttributeNames: ["All"],
    handleMessageBatch: async (batch) => (await Promise.all(batch.map(post))).filter(Boolean),
  }).start();
}
