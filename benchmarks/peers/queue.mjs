// A general SQS on loopback, with a delay added to every call. Arguments: port, milliseconds.
import { buildApp } from "fauxqs";

const [port, delay] = process.argv.slice(2).map(Number);
const app = buildApp({ logger: false });
if (delay) app.addHook("onRequest", (_request, _reply, done) => void setTimeout(done, delay));
await app.listen({ port, host: "127.0.0.1" });
