// Switches between the pages, and keeps the overview current.

import { showDeadLetters, showLag, showOverview } from "./overview.js";
import { byId, count } from "./page.js";
import { offerChoices, showFeed } from "./playground.js";
import { call } from "./server.js";
import "./users.js";

let hasKafka = false;

function showPage() {
  const links = [...document.querySelectorAll("nav a")];
  const chosen = links.find((link) => link.hash === location.hash) ?? links[0];
  for (const link of links) {
    link.ariaCurrent = link === chosen ? "page" : null;
    document.querySelector(link.hash).hidden = link !== chosen;
  }
  if (chosen.hash === "#playground") showFeed();
}

function showState(problem) {
  byId("state").textContent = problem ?? "ready";
  byId("state").classList.toggle("bad", problem != null);
}

async function refresh() {
  try {
    const overview = await call("console/overview");
    const workers = `${overview.workers} worker${overview.workers === 1 ? "" : "s"}`;
    hasKafka = !overview.embedded;
    byId("summary").textContent = `${hasKafka ? "Kafka and Redis" : "Embedded"} · ${workers} · ${count(overview.items)} items`;
    showState(overview.unready);
    showOverview(overview);
    offerChoices(overview);
  } catch (error) {
    showState(error instanceof TypeError ? "the server doesn't answer" : error.message);
  }
}

async function repeat(seconds, task) {
  if (!document.hidden) await task();
  setTimeout(repeat, 1000 * seconds, seconds, task);
}

addEventListener("hashchange", showPage);
showPage();
await repeat(1, refresh);
repeat(3, () => hasKafka && !byId("overview").hidden && Promise.all([showLag(), showDeadLetters()]));
