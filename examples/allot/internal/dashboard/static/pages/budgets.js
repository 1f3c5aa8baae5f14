import { get, path } from "../api.js";
import { chart, inUseChart, seriesOf } from "../chart.js";
import { h } from "../dom.js";
import { duration, moment, number, percent, span, unit } from "../format.js";
import { colouring, depth, within } from "../groups.js";
import { amend, link } from "../route.js";
import { badge, card, muted, swatch, table, tabs } from "../widgets.js";

const SPANS = [["15m", "15 minutes"], ["1h", "Hour"], ["24h", "Day"], ["168h", "Week"], ["720h", "Month"]];

// FULL is the usage, over the budget, at which bars and lines are cut off.
const FULL = { bar: 2, line: 4 };

export function budgetsPage({ params }) {
  const chosen = params.span ?? "24h";
  const root = params.group;
  return {
    title: "Budgets",
    load: async ({ pool }) => ({ history: await get(path`/pools/${pool.name}/chart`, { span: chosen }) }),
    view({ pool, groups, history }) {
      const colours = colouring(groups, root);
      const ratios = (s) => s.used_hours.map((used, i) => (s.entitled_hours[i] ? used / s.entitled_hours[i] : 0));
      return [
        h("div.heading",
          h("h1", root ? [h("a", { href: amend({ group: null }) }, "Budgets"), muted(" / "), root] : "Budgets"),
          tabs("span", SPANS, chosen)),
        h("div.pair",
          card(`${unit(pool)}s in use`, !root && muted("Dashed: healthy capacity"), inUseChart(history, colours, !root)),
          card("Used, as a part of the budget", muted("Groups below the dashes are owed time"), chart({
            label: "Usage over budget", times: history.times, series: seriesOf(history, colours, ratios), format: percent, most: FULL.line,
            guide: { name: "budget", values: history.times.map(() => 1) },
          }))),
        card(["Groups", h("small", `${unit(pool)}-hours over the last ${span(duration(pool.window))}`)], null,
          standings(groups.filter((g) => within(g.group, root)), colours, root)),
      ];
    },
  };
}

function standings(groups, colours, root) {
  const top = root ? depth(root) : 1;
  const name = (g) =>
    h("a.group.branch", { href: amend({ group: g.group }), class: !g.leaf && "parent", style: { "--depth": depth(g.group) - top } },
      colours.owner(g.group) && swatch(colours.of(g.group)), g.group.split("/").at(-1));
  const now = (amount, href) => (amount ? h("a", { href }, number(amount)) : muted("0"));
  return table([
    ["Group", name],
    ["Of pool", (g) => percent(g.fraction), "number"],
    ["Budget", (g) => number(g.entitled_hours), "number"],
    ["Used", (g) => number(g.used_hours), "number"],
    ["Owed", (g) => h("span", { class: g.ratio > 1 && g.owed_hours < 0 && "bad" }, number(g.owed_hours)), "number"],
    ["Ranks as having used", (g) => gauge(g, colours.of(g.group)), "fill"],
    ["Running", (g) => now(g.running, link("jobs", "", { group: g.group, show: "running" })), "number"],
    ["Unbudgeted", (g) => now(g.unbudgeted, link("jobs", "", { group: g.group, show: "running" })), "number"],
    ["Waiting", (g) => now(g.waiting, link("queue", "", { group: g.group })), "number"],
    ["", (g) => [
      g.starved && badge("starved", "bad"), isNew(g) && badge("new share"), g.cap && badge(`cap ${number(g.cap)}`),
      g.changes?.filter((c) => Date.parse(c.at) > Date.now()).slice(0, 1).map((c) => badge(`share ${c.share} from ${moment(c.at)}`)),
    ]],
  ], groups);
}

// isNew tells whether a group's hours misstate its standing, as they do until it has
// held its share for a while.
const isNew = (g) => g.fraction > 0 && Math.abs(g.used_hours - g.ratio * g.entitled_hours) > 0.05 * g.entitled_hours;

// gauge has a mark halfway, where usage meets the budget.
function gauge(g, colour) {
  const ratio = g.fraction ? g.ratio : 0;
  return h("span.gauge",
    h("span.meter.marked", h("span", { style: { width: (100 * Math.min(ratio, FULL.bar)) / FULL.bar + "%", background: colour } })),
    h("span", g.fraction ? (ratio < 10 ? percent(ratio) : "over 10×") : "–"));
}
