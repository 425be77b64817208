// LangGraph with its SQLite checkpointer, doing the work of bench/contender: see there for the protocol.
import { randomUUID } from "node:crypto";
import http from "node:http";
import { Annotation, END, START, StateGraph } from "@langchain/langgraph";
import { SqliteSaver } from "@langchain/langgraph-checkpoint-sqlite";

const job = JSON.parse(process.argv[2]);
const agent = new http.Agent({ keepAlive: true });

function step(n) {
  return new Promise((resolve, reject) => {
    const request = http.request(job.mock + "/step", { method: "POST", agent }, (response) => {
      let body = "";
      response.setEncoding("utf8");
      response.on("data", (chunk) => (body += chunk));
      response.on("end", () => resolve(body));
    });
    request.on("error", reject);
    request.end(JSON.stringify({ n }));
  });
}

let graph = new StateGraph(Annotation.Root({ result: Annotation() }));
let last = START;
for (let n = 1; n <= job.steps; n++) {
  graph = graph.addNode("s" + n, async () => ({ result: await step(n) })).addEdge(last, "s" + n);
  last = "s" + n;
}
const checkpointer = SqliteSaver.fromConnString(job.database);
checkpointer.db.pragma("journal_mode=WAL");
checkpointer.db.pragma("synchronous=FULL");
const app = graph.addEdge(last, END).compile({ checkpointer });

const begin = performance.now() + job.warm_up_ns / 1e6;
const end = begin + job.duration_ns / 1e6;
let all = 0;
let timed = 0;
await Promise.all(
  Array.from({ length: job.in_flight }, async () => {
    while (performance.now() < end) {
      const started = performance.now();
      // "sync" commits each step before the next begins, as the other contenders do.
      const { result } = await app.invoke({}, { configurable: { thread_id: randomUUID() }, durability: "sync" });
      if (JSON.parse(result).n !== job.steps) throw new Error("wrong result: " + result);
      const finished = performance.now();
      all++;
      timed += Math.max(0, Math.min(finished, end) - Math.max(started, begin)) / (finished - started);
    }
  }),
);
console.log(JSON.stringify({ count: all, per_second: timed / (job.duration_ns / 1e9) }));
agent.destroy();
