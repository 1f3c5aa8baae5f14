// The tree of groups, and their colours.

const PALETTE = ["#3b76e0", "#f09a2c", "#1fa98c", "#9268dc", "#e2649f", "#45b5e0", "#8fb339", "#b0744f", "#5550b5", "#d9bd2b", "#17798a", "#a8478f"];

// Past the palette, steps of the golden angle keep neighbours apart.
const nth = (i) => PALETTE[i] ?? `oklch(${i % 2 ? 0.58 : 0.74} 0.12 ${(i * 137.5) % 360})`;

export const within = (group, ancestor) => !ancestor || group === ancestor || group.startsWith(ancestor + "/");
export const depth = (group) => group.split("/").length;

// colouring picks the groups below root that get a colour: those of the deepest
// level that the palette can tell apart. Together they cover the subtree once.
export function colouring(groups, root = "") {
  const below = groups.filter((g) => within(g.group, root));
  const level = (d) => below.filter((g) => depth(g.group) === d || (g.leaf && depth(g.group) < d));
  let d = root ? depth(root) + 1 : 1;
  while (level(d).some((g) => !g.leaf) && (level(d).length === 1 || level(d + 1).length <= PALETTE.length)) d++;

  const shown = level(d);
  // Groups keep the colours of the whole pool's view, if those tell them apart.
  const whole = root && colouring(groups);
  const keep = whole && new Set(shown.map((g) => whole.of(g.group))).size === shown.length;
  const colours = new Map(shown.map((g, i) => [g.group, keep ? whole.of(g.group) : nth(i)]));
  const owner = (group) => {
    while (group && !colours.has(group)) group = group.slice(0, Math.max(0, group.lastIndexOf("/")));
    return group;
  };
  return { shown, owner, of: (group) => colours.get(owner(group)) ?? "var(--other)" };
}

// pale is the colour of a group's unbudgeted work.
export const pale = (colour) => `color-mix(in srgb, ${colour} 45%, var(--card))`;
