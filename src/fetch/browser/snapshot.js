// Serializes a page, and returns the HTML only if it has changed. Of a frame, it returns what its body holds.
// After the options come the page's frames: each one's element, and then its HTML.
({ maxLength, selector, isInner }, ...rest) => {
  const frames = new Map();
  for (let at = 0; at < rest.length; at += 2) {
    const { width, height } = rest[at].getBoundingClientRect();
    if (width > 1 && height > 1 && rest[at + 1]) frames.set(rest[at], rest[at + 1]);
  }
  // A comment keeps each frame's place. Its key is one that the page cannot know.
  const key = (globalThis.key ??= `frame-${Math.random()}-`);
  const inner = [];

  // Copies what is shown: shadow trees replace their hosts' children, and slots are filled.
  const flatten = (node, inert) => {
    const isFrameset = node.localName === "frameset" && frames.size > 0;
    const name = node === document.body ? "body" : "div";
    const copy = isFrameset ? inert.createElement(name) : inert.importNode(node, false);
    // A frame's addresses are relative to its own.
    for (const name of isInner ? ["href", "src"] : []) {
      if (typeof node[name] === "string" && node.hasAttribute(name)) copy.setAttribute(name, node[name]);
    }
    const slotted = node instanceof HTMLSlotElement ? node.assignedNodes() : [];
    const children = slotted.length > 0 ? slotted : (node.shadowRoot ?? node).childNodes;
    for (const child of children) {
      if (isInner && ["script", "style", "base"].includes(child.localName)) continue;
      copy.appendChild(flatten(child, inert));
      if (frames.has(child)) copy.appendChild(inert.createComment(key + (inner.push(frames.get(child)) - 1)));
    }
    return copy;
  };

  // The copy is in UTF-8. It must say so, and its links must keep the encoding of their queries.
  if (document.characterSet !== "UTF-8") {
    const rewrite = (selector, name, value) => {
      for (const element of document.querySelectorAll(selector)) {
        const old = element.getAttribute(name);
        if (old !== value(element, old)) element.setAttribute(name, value(element, old));
      }
    };
    rewrite("meta[charset]", "charset", () => "utf-8");
    rewrite("meta[http-equiv=content-type i]", "content", () => "text/html; charset=utf-8");
    for (const name of ["href", "src"]) {
      // In SVG, the property is not a string.
      const needsEncoding = (element, old) => typeof element[name] === "string" && /[^\0-~]/.test(old);
      const selector = `:is(a, area, link, img)[${name}*="?"]`;
      rewrite(selector, name, (element, old) => (needsEncoding(element, old) ? element[name] : old));
    }
  }

  // The document, and the open shadow roots that the loop finds in it.
  const trees = [document];
  for (const tree of trees) {
    for (const element of tree.querySelectorAll("*")) if (element.shadowRoot) trees.push(element.shadowRoot);
    // A lazy frame below the first screen would never load.
    for (const frame of tree.querySelectorAll("iframe[loading=lazy i]")) frame.loading = "eager";
  }

  // The page of an error, be it the server's or the browser's own, is no content of the page around it.
  const status = performance.getEntriesByType("navigation")[0]?.responseStatus;
  const isError = location.protocol === "chrome-error:" || status >= 400;
  let root = isInner ? (isError ? null : document.body) : document.documentElement;
  if (root && (isInner || frames.size > 0 || trees.length > 1)) {
    root = flatten(root, document.implementation.createHTMLDocument());
  }
  let html = (isInner ? root?.innerHTML : root?.outerHTML) ?? "";
  if (inner.length > 0) {
    html = html.replace(new RegExp(`<!--${key}(\\d+)-->`, "g"), (_, at) => `<div data-frame>${inner[at]}</div>`);
  }
  if (document.doctype && !isInner) html = new XMLSerializer().serializeToString(document.doctype) + html;

  const isTooLarge = html.length > maxLength;
  const isNew = isInner || html !== globalThis.previous;
  globalThis.previous = html;
  return {
    url: location.href,
    state: document.readyState,
    isTooLarge,
    hasElement: Boolean(selector && (document.querySelector(selector) ?? root?.querySelector(selector))),
    html: isNew && !isTooLarge ? html.toWellFormed() : null,
  };
}
