// Charts and tables of the whole host.

import { drawChart } from "./chart.js";
import { ago, byId, channelBadge, count, duration, element, failure, meter, note, percent, table } from "./page.js";
import { call } from "./server.js";

const LAG_POINTS = 60;
const lags = [];

export function showOverview({ timeline, channels, bundles, embedded }) {
  drawChart(byId("ingest"), "Ingest", timeline, { ingested: "applied/s" }, count);
  drawChart(byId("recalls"), "Recalls", timeline, { recalls: "answered/s", failures: "failed/s" }, count);
  drawChart(byId("latency"), "Recall latency", timeline, { p50: "median", p99: "p99" }, duration);
  drawChart(byId("freshness"), "Freshness", timeline, { delay: "from event to applied" }, duration);
  byId("channels").replaceChildren(...channelTables(channels));
  byId("bundles").replaceChildren(bundleTable(bundles));
  byId("lag").hidden = embedded;
  if (embedded) byId("dead-letters").replaceChildren(note("None in embedded mode: a bad event is refused with a 400."));
}

function channelTables(rows) {
  const variants = rows.filter((row) => row.channel === "all" && row.served);
  if (!variants.length) return [note("No recalls yet.")];
  return variants.flatMap((whole) => {
    const own = rows.filter((row) => row.variant === whole.variant && row !== whole).sort((a, b) => b.served - a.served);
    const cells = own.map((row) => [
      channelBadge(row.channel),
      meter(row.served / whole.served, row.channel),
      row.served ? percent(row.clicks / row.served, 1) : "–",
      duration(row.seconds),
      element(row.errors ? "span.bad" : "span", count(row.errors)),
    ]);
    return [
      note(`${whole.variant}: ${count(whole.served)} items served, ${percent(whole.clicks / whole.served, 1)} clicked`),
      table(["Channel", "Share of items", "Click-through", "Time a call", "Errors"], cells),
    ];
  });
}

function bundleTable(bundles) {
  const cells = bundles.map((bundle) => [
    element("div", element("code", bundle.version), element("br"), element("small", bundle.parts.join(", "))),
    ago(bundle.built),
    count(bundle.events),
    bundle.score?.toFixed(3) ?? "–",
    bundle.state && element(bundle.state === "serving" ? "span.badge" : "span.badge.bad", bundle.state),
  ]);
  return table(["Version", "Built", "Events", "Recall@20", ""], cells, "None yet: only the live channels answer.");
}

export async function showLag() {
  try {
    const [state, archive] = Object.values(await call("console/lag"));
    lags.push({ time: Date.now() / 1000, state, archive });
    lags.splice(0, lags.length - LAG_POINTS);
    drawChart(byId("lag"), "Consumer lag", lags, { state: "records", archive: "to archive" }, count);
  } catch (error) {
    byId("lag").replaceChildren(element("figcaption", "Consumer lag"), failure(error));
  }
}

export async function showDeadLetters() {
  try {
    const [waiting, letters] = await call("console/dead-letters");
    const cells = letters.map((letter) => [ago(letter.ts), letter.reason, element("code", letter.value.slice(0, 200))]);
    byId("dead-count").textContent = `${count(waiting)} waiting`;
    byId("dead-letters").replaceChildren(element("div.scroll", table(["When", "Reason", "Record"], cells, "None.")));
  } catch (error) {
    byId("dead-letters").replaceChildren(failure(error));
  }
}
