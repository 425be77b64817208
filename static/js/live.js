// Live regions: elements with an id and data-live are kept the same as on a fresh copy of the page.
//   data-live          when the stream reports a change
//   data-live="5s"     on that interval
//   data-live="along"  whenever another region is refreshed (the shell's counts and banners)
// A checked box with data-holds keeps its region still, so that rows do not move while they are being chosen.
import { contentChanged } from "./dom.js";
import { fetchDocument, morph } from "./server.js";
import { follow } from "./stream.js";

const shortestGap = 500;
// The stream carries runs only. This catches the rest, such as a new kill switch.
const backstopSeconds = 15;

const regions = () => [...document.querySelectorAll("[data-live][id]")];
const { liveRun, liveAfter, liveUrl } = document.body.dataset;
const cursor = { run: liveRun, after: liveAfter };
const lost = { stream: false, page: false };
let stale = false;
let refreshing = false;
let stop;

function showConnection() {
  const down = lost.stream || lost.page;
  const label = document.querySelector(".connection");
  const text = down ? "Disconnected" : "Live";
  document.documentElement.dataset.connection = down ? "lost" : "live";
  if (label.textContent !== text) label.textContent = text;
}

async function update() {
  const page = await fetchDocument(liveUrl || location.href);
  for (const region of regions()) {
    const fresh = page.getElementById(region.id);
    if (fresh && region.isConnected && !region.querySelector("[data-holds]:checked")) morph(region, fresh);
  }
  contentChanged();
}

/** Refreshes every region. Calls made while one is under way collapse into one more. */
export async function refresh() {
  stale = true;
  if (refreshing) return;
  refreshing = true;
  while (stale && !document.hidden) {
    stale = false;
    const started = performance.now();
    lost.page = await update().then(() => false, () => true);
    showConnection();
    // A page that is slow to make is asked for less often, so viewers cannot crowd out runs.
    const gap = Math.max(shortestGap, Math.min(10_000, 4 * (performance.now() - started)));
    await new Promise((resolve) => setTimeout(resolve, gap));
  }
  refreshing = false;
}

function streamIs(down) {
  lost.stream = down;
  showConnection();
  // On opening this covers what was missed. On closing it finds out whether the session has ended.
  refresh();
}

function start() {
  const modes = regions().map((region) => region.dataset.live);
  const streamed = modes.includes("");
  const intervals = modes.map(Number.parseFloat).filter((seconds) => seconds > 0);
  if (streamed) intervals.push(backstopSeconds);
  if (intervals.length === 0) return;

  const timer = setInterval(refresh, 1000 * Math.min(...intervals));
  const hangUp =
    streamed && follow(cursor, { onOpen: () => streamIs(false), onClose: () => streamIs(true), onMessage: refresh });
  if (!streamed) showConnection();
  stop = () => {
    clearInterval(timer);
    if (hangUp) hangUp();
  };
}

document.addEventListener("visibilitychange", () => {
  stop?.();
  if (document.hidden) return;
  start();
  if (stop) refresh();
});
if (!document.hidden) start();
