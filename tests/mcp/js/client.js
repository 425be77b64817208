// Calls the tools that the test names on standard input, with the official TypeScript client. See ../doc.go.
import { createInterface } from "node:readline";

const [major, url, key] = process.argv.slice(2);
const { Client, StreamableHTTPClientTransport } =
  major === "1"
    ? { ...(await import("@modelcontextprotocol/sdk/client/index.js")), ...(await import("@modelcontextprotocol/sdk/client/streamableHttp.js")) }
    : await import("@modelcontextprotocol/client");
const say = (value) => console.log(JSON.stringify(value));

const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode: "auto" } });
const transport = new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers: { Authorization: `Bearer ${key}` } } });
await client.connect(transport);
say({ revision: transport.protocolVersion, tools: (await client.listTools()).tools });

for await (const line of createInterface({ input: process.stdin })) {
  const { tool, args, timeout } = JSON.parse(line);
  const call = { name: tool, arguments: args };
  const options = { timeout: timeout * 1000, onprogress: ({ message }) => say({ progress: message }) };
  try {
    say({ result: await (major === "1" ? client.callTool(call, undefined, options) : client.callTool(call, options)) });
  } catch (error) {
    say({ raised: String(error) });
  }
}
await client.close();
