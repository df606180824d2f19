// One of the official TypeScript clients, worked through standard input: a JSON value a line.
import { createInterface } from "node:readline";

const [library, target] = [process.argv[2], JSON.parse(process.argv[3])];
const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
const next = async () => JSON.parse((await lines.next()).value ?? "null");
const print = (value) => console.log(JSON.stringify(value));
const ask = ({ params }) => (print({ form: params }), next());

const about = { name: "check", version: "1" };
const capabilities = { elicitation: { form: {} } };
let client, Stdio, Http;
if (library === "sdk") {
  const from = (path) => import(`@modelcontextprotocol/sdk/${path}.js`);
  ({ StdioClientTransport: Stdio } = await from("client/stdio"));
  ({ StreamableHTTPClientTransport: Http } = await from("client/streamableHttp"));
  client = new (await from("client/index")).Client(about, { capabilities });
  client.setRequestHandler((await from("types")).ElicitRequestSchema, ask);
} else {
  const main = await import("@modelcontextprotocol/client");
  ({ StdioClientTransport: Stdio } = await import("@modelcontextprotocol/client/stdio"));
  Http = main.StreamableHTTPClientTransport;
  client = new main.Client(about, { capabilities, versionNegotiation: { mode: "auto" } });
  client.setRequestHandler("elicitation/create", ask);
}

const requestInit = { headers: { Authorization: `Bearer ${target.token}` } };
await client.connect(target.url ? new Http(new URL(target.url), { requestInit }) : new Stdio(target));
print({
  tools: (await client.listTools()).tools.map((tool) => tool.name),
  revision: client.getNegotiatedProtocolVersion?.(),
});
for (let call; (call = await next()); ) print({ result: await client.callTool(call) });
await client.close();
process.exit(0);
