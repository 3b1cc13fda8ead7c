// Serializes the page, and returns the HTML only if it has changed.
// It runs in an isolated world, where the page's scripts cannot interfere with it.
(maxLength) => {
  // Copies what is shown: shadow trees replace their hosts' children, and slots are filled.
  const flatten = (node, inert) => {
    const copy = inert.importNode(node, false);
    const slotted = node instanceof HTMLSlotElement ? node.assignedNodes() : [];
    const children = slotted.length > 0 ? slotted : (node.shadowRoot ?? node).childNodes;
    for (const child of children) copy.appendChild(flatten(child, inert));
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

  let root = document.documentElement;
  if (Array.from(document.querySelectorAll("*")).some((element) => element.shadowRoot)) {
    root = flatten(root, document.implementation.createHTMLDocument());
  }
  let html = root?.outerHTML ?? "";
  if (document.doctype) html = new XMLSerializer().serializeToString(document.doctype) + html;

  const isTooLarge = html.length > maxLength;
  const isNew = html !== globalThis.previous;
  globalThis.previous = html;
  return {
    url: location.href,
    state: document.readyState,
    isTooLarge,
    html: isNew && !isTooLarge ? html.toWellFormed() : null,
  };
}
