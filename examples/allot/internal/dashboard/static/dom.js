// Pages describe themselves as trees of h(), and render() makes the document match.
// It changes only what differs, so a refresh keeps focus, selection and scrolling.
// Strings become text nodes and nothing else: that is what keeps users' text text.

const SVG = "http://www.w3.org/2000/svg";
const CONTROLS = /[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

// h describes an element. The tag may carry classes, as in "td.number". Props are
// attributes, on* listeners, "style" as an object, "value", "key" to force a new
// element, and "after" to be called with the element once it is up to date.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const first = children[0];
  const props = first?.constructor === Object && !first.tag ? { ...children.shift() } : {};
  props.class = [...classes, props.class].filter(Boolean).join(" ") || null;
  return {
    tag,
    props,
    children: children.flat(Infinity).filter((c) => c || c === 0).map((c) => (c.tag ? c : spell(String(c)))),
  };
}

function spell(text) {
  return text.replace(CONTROLS, (c) => "\\u" + c.charCodeAt(0).toString(16).padStart(4, "0"));
}

export function render(parent, ...children) {
  patchChildren(parent, h("div", children).children);
}

const applied = new WeakMap(); // Each element's last description.

function patchChildren(parent, wanted) {
  let node = parent.firstChild;
  for (const want of wanted) {
    if (!fits(node, want)) {
      const fresh = create(parent, want);
      node ? node.replaceWith(fresh) : parent.append(fresh);
      node = fresh;
    }
    if (want.tag) patch(node, want);
    else if (node.data !== want) node.data = want;
    node = node.nextSibling;
  }
  while (node) {
    const next = node.nextSibling;
    node.remove();
    node = next;
  }
}

function fits(node, want) {
  if (!node || !want.tag) return node?.nodeType === Node.TEXT_NODE;
  const had = applied.get(node);
  return had?.tag === want.tag && had.props.key === want.props.key;
}

function create(parent, want) {
  if (!want.tag) return document.createTextNode(want);
  const drawn = want.tag === "svg" || parent.namespaceURI === SVG;
  return drawn ? document.createElementNS(SVG, want.tag) : document.createElement(want.tag);
}

function patch(element, want) {
  const had = applied.get(element)?.props ?? {};
  applied.set(element, { tag: want.tag, props: want.props });
  patchChildren(element, want.children);
  for (const name of Object.keys({ ...had, ...want.props })) {
    const value = want.props[name];
    if (value === had[name] || name === "key" || name === "after") continue;
    if (name === "style") setStyle(element.style, had.style ?? {}, value ?? {});
    else if (name.startsWith("on") || (name === "value" && want.tag !== "option")) element[name] = value ?? null;
    else if (value == null || value === false) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : value);
  }
  want.props.after?.(element);
}

// The content security policy forbids the style attribute, but not this.
function setStyle(style, had, want) {
  for (const name of Object.keys({ ...had, ...want })) {
    if (had[name] !== want[name]) style.setProperty(name, want[name] ?? "");
  }
}
