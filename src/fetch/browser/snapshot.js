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
