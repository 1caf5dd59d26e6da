// Builds the page. Strings only ever become text nodes, so a title or ID can't turn into markup.

export const byId = (id) => document.getElementById(id);

/** `element("span.badge.bad", ...)` */
export function element(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  made.append(...children.flat().filter((child) => child != null));
  return made;
}

export const note = (text) => element("p.quiet", text);
export const failure = (error) => element("p.bad", error.message);

export function table(header, rows, whenEmpty) {
  if (!rows.length) return note(whenEmpty);
  const row = (tag, cells) => element("tr", cells.map((cell) => element(tag, cell)));
  return element("table", element("thead", row("th", header)), element("tbody", rows.map((cells) => row("td", cells))));
}

const HUES = { itemcf: 168, two_tower: 262, covisit: 212, trending: 28, content: 330, fresh: 100, cache: 48, swing: 190, followed_authors: 292 };

/** Gives a node its channel's colour, the same on every page. */
function tinted(node, channel) {
  const hue = HUES[channel] ?? [...channel].reduce((sum, letter) => sum * 31 + letter.charCodeAt(0), 0) % 360;
  node.style.setProperty("--tint", `hsl(${hue} 62% 50%)`);
  return node;
}

export const channelBadge = (channel, text = channel) => tinted(element("span.badge", text), channel);

export function meter(share, channel) {
  const filled = element("i");
  filled.style.width = `${100 * Math.min(share, 1)}%`;
  return element("div.meter", element("span", channel ? tinted(filled, channel) : filled), element("small", percent(share)));
}

export const count = (value) =>
  value == null ? "–" : value.toLocaleString("en", { notation: value < 1e5 ? "standard" : "compact", maximumFractionDigits: 0 });
export const percent = (share, digits = 0) => `${(100 * share).toFixed(digits)}%`;

const UNITS = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"], [1e-3, "ms"], [1e-6, "µs"]];

export function duration(seconds) {
  if (seconds == null) return "–";
  const [size, unit] = UNITS.find(([size]) => seconds >= size) ?? UNITS.at(-1);
  return `${(seconds / size).toFixed(seconds < 10 * size ? 1 : 0)} ${unit}`;
}

export const ago = (time) => (time ? `${duration(Math.max(Date.now() / 1000 - time, 1))} ago` : "–");

/** An item's title, or its ID if it has none. */
export const titleOf = (feed, id) => (Object.hasOwn(feed.titles, id) && feed.titles[id]) || id;
