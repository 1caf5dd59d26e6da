// A feed that answers clicks. They travel as the request's `history`, and become events only when that is asked for.

import { byId, channelBadge, element, failure, note, titleOf } from "./page.js";
import { call } from "./server.js";

const PAGE = 20;
const form = byId("play-form");
const { user, scenario, channel, real } = form.elements;
let clicked = [];
let shown = new Set();
let latestAsk = 0;

export function offerChoices(overview) {
  for (const [select, first, names] of [[scenario, "default", overview.scenarios], [channel, "blend", overview.available]]) {
    if (select.length === names.length + 1) continue;
    const options = names.map((name) => new Option(name, name, false, name === select.value));
    select.replaceChildren(new Option(first, ""), ...options);
  }
}

export async function showFeed() {
  const ask = ++latestAsk;
  const trail = clicked.map(({ title }) => element("span.badge", title));
  byId("clicked").replaceChildren(element("span.quiet", trail.length ? "Clicked:" : "Click an item and watch the feed follow."), ...trail);
  real.disabled = !user.value;
  real.checked &&= !real.disabled;
  let tiles;
  try {
    const feed = await call("console/feed", {
      k: PAGE,
      user: user.value || null,
      scenario: scenario.value || null,
      channels: channel.value ? [channel.value] : null,
      history: clicked.map(({ id }) => id),
    });
    if (ask !== latestAsk) return;
    tiles = feed.result.items.map((item) => tile(feed, item));
    shown = new Set(feed.result.items.map((item) => item.id));
  } catch (error) {
    tiles = [failure(error)];
  }
  byId("feed").replaceChildren(...(tiles.length ? tiles : [note("No items.")]));
}

function tile(feed, item) {
  const title = titleOf(feed, item.id);
  const because = item.explain.find((reason) => reason.because)?.because;
  const button = element(
    clicked.length && !shown.has(item.id) ? "button.tile.new" : "button.tile",
    element("strong", title),
    element("small", [item.id, ...Object.values(item.fields)].join(" · ")),
    because && element("small", `after ${titleOf(feed, because)}`),
    element("span.chips", item.explain.map((reason) => channelBadge(reason.channel))),
  );
  button.addEventListener("click", async () => {
    try {
      if (real.checked) await call("v1/events", { type: "click", user: user.value, item: item.id });
      clicked.push({ id: item.id, title });
      await showFeed();
    } catch (error) {
      byId("clicked").replaceChildren(failure(error));
    }
  });
  return button;
}

form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("change", (event) => {
  if (event.target === user) clicked = [];
  showFeed();
});
form.addEventListener("reset", () => {
  clicked = [];
  setTimeout(showFeed); // once the fields are cleared
});
