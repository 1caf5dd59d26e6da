// The user inspector.

import { ago, byId, channelBadge, count, element, failure, meter, percent, table, titleOf } from "./page.js";
import { call } from "./server.js";

const card = (title, ...content) => element("div.card", element("h2", title), ...content);
const figure = (value, caption) => element("div", element("span.figure", count(value)), " ", element("small", caption));
const line = (text) => element("div.quiet", text);

function facts(user) {
  const filter = user.exposure_filter;
  const profile = { ...user.fields.features, ...user.fields, follows: user.follows, searches: user.searches };
  const chips = Object.entries(profile)
    .filter(([name, value]) => name !== "features" && `${value}`)
    .map(([name, value]) => element("span.badge", `${name}: ${[value].flat().join(", ")}`));
  return element(
    "div.facts",
    card("Activity", figure(user.history.length, "in history"), line(`${count(user.consumed_earlier)} consumed earlier, ${count(user.disliked)} disliked`)),
    card("Exposure filter", figure(filter.exposures, `of ${count(filter.capacity)}, in ${count(filter.bytes)} bytes`), meter(filter.exposures / (filter.capacity || 1))),
    card("Stored", figure(user.bytes, "bytes"), line(user.has_embedding ? "With an online embedding" : "No online embedding")),
    card("Profile", chips.length ? element("div.chips", chips) : line("Nothing known")),
  );
}

function recallTable(feed, named) {
  const rows = feed.result.items.map((item, index) => {
    const reasons = item.explain.map((reason) => channelBadge(reason.channel, `${reason.channel} ${percent(reason.share)}`));
    const because = item.explain.find((reason) => reason.because)?.because;
    const why = [element("div.chips", reasons), because && element("small", `after ${titleOf(feed, because)}`)];
    return [index + 1, named(item.id), item.score.toPrecision(2), why];
  });
  return table(["#", "Item", "Score", "Why"], rows, "Nothing is left to recall.");
}

function inspection(feed) {
  const named = (id) => [titleOf(feed, id), " ", titleOf(feed, id) === id ? null : element("small", id)];
  const history = feed.user.history.toReversed().map((entry) => [named(entry.item), entry.action, ago(entry.ts)]);
  const cache = feed.user.cache.map((id, index) => [index + 1, named(id)]);
  const state = element(
    "div.stack",
    card("History", element("div.scroll", table(["Item", "Action", "When"], history, "No actions."))),
    card("Cache", element("div.scroll", table(["#", "Ranked well, never shown"], cache, "Empty."))),
  );
  return [facts(feed.user), element("div.columns", card("Next recall", recallTable(feed, named)), state)];
}

byId("user-form").addEventListener("submit", async (event) => {
  event.preventDefault();
  try {
    byId("user").replaceChildren(...inspection(await call("console/user", { user: event.target.elements.user.value })));
  } catch (error) {
    byId("user").replaceChildren(failure(error));
  }
});
