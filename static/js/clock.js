// Keeps <time data-clock="ago|countdown|elapsed"> current. The server writes the absolute time.
import { onContent } from "./dom.js";

const units = [["d", 86_400], ["h", 3600], ["m", 60], ["s", 1]];

/** "3h 20m" with two parts, "3h" with one. */
function span(seconds, parts) {
  const first = units.findIndex(([, size]) => seconds >= size || size === 1);
  return units
    .slice(first, first + parts)
    .map(([unit, size], i) => `${Math.floor((i === 0 ? seconds : seconds % units[first][1]) / size)}${unit}`)
    .join(" ");
}

const twoDays = 2 * 86_400;

/** Nobody can tell which day "31d ago" was. */
function date(moment) {
  const year = moment.getUTCFullYear() === new Date().getUTCFullYear() ? undefined : "numeric";
  return moment.toLocaleDateString("en-US", { timeZone: "UTC", month: "short", day: "numeric", year });
}

const wording = {
  ago(past, moment) {
    if (past > twoDays) return date(moment);
    return Math.abs(past) < 5 ? "just now" : past > 0 ? `${span(past, 1)} ago` : `in ${span(-past, 1)}`;
  },
  countdown: (past) => (past > 0 ? `${span(past, 2)} overdue` : `${span(-past, 2)} left`),
  elapsed: (past) => span(Math.max(0, past), 2),
};

function tick() {
  if (document.hidden) return;
  for (const time of document.querySelectorAll("time[data-clock]")) {
    const moment = new Date(time.dateTime);
    const past = (Date.now() - moment) / 1000;
    const text = wording[time.dataset.clock](past, moment);
    if (time.textContent !== text) time.textContent = text;
    if (time.dataset.clock === "countdown" && past > 0) time.dataset.tone = "bad";
  }
}

onContent(tick);
setInterval(tick, 1000);
