// Helpers that the other modules share. Text only ever enters the page as a text node.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Calls back now, and again whenever new HTML from the server has entered the page. */
export function onContent(callback) {
  document.addEventListener("dizgin:content", callback);
  callback();
}

export const contentChanged = () => document.dispatchEvent(new Event("dizgin:content"));

/** The visible matches that can be used: while a modal dialog is open, only those inside it. */
export const reachable = (selector) =>
  [...(document.querySelector("dialog:modal") ?? document).querySelectorAll(selector)].filter(
    (element) => !element.disabled && element.checkVisibility(),
  );

/**
 * Keeps each element with that data attribute drawn: draw(element, json) runs again when the JSON,
 * the element's width or the theme has changed. It may return a function that undoes it.
 */
export function keepDrawn(attribute, draw) {
  const drawn = new Map();
  const resized = new ResizeObserver(() => requestAnimationFrame(update));

  function update() {
    for (const [element, { undo }] of drawn) {
      if (element.isConnected) continue;
      undo?.();
      resized.unobserve(element);
      drawn.delete(element);
    }
    for (const element of document.querySelectorAll(`[${attribute}]`)) {
      const json = element.getAttribute(attribute);
      const state = [element.offsetWidth, document.documentElement.dataset.theme, json].join();
      const last = drawn.get(element);
      if (last?.state === state) continue;
      if (!last) resized.observe(element);
      last?.undo?.();
      drawn.set(element, { state, undo: draw(element, JSON.parse(json)) });
    }
  }
  document.addEventListener("dizgin:theme", update);
  onContent(update);
}
