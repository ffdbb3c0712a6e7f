// The only way in which content reaches the page. A string becomes a text node, and is never parsed.

/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes a function is a listener, such as `click`
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return dress(document.createElement(tag), attributes, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes, ...children) {
  return dress(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Replaces only the children that look different, so that a refresh keeps the focus and any selected text.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function update(parent, ...children) {
  const controls = () => [...parent.querySelectorAll(/** @type {"a"} */ ("a, button"))];
  const focused = controls().find((control) => control === document.activeElement);
  const [old, fresh] = [[...parent.childNodes], nodes(children)];
  fresh.forEach((node, index) => {
    if (index >= old.length) parent.append(node);
    else if (!old[index].isEqualNode(node)) old[index].replaceWith(node);
  });
  old.slice(fresh.length).forEach((node) => node.remove());
  if (focused && !focused.isConnected)
    controls()
      .find((control) => control.isEqualNode(focused))
      ?.focus();
}

/**
 * @template {Element} Kind
 * @param {Kind} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function dress(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, String(value));
  }
  nodes(children).forEach((node) => element.append(node));
  return element;
}

/**
 * @param {Child} child
 * @returns {Node[]}
 */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (child == null || child === false || child === "") return [];
  return [child instanceof Node ? child : document.createTextNode(String(child))];
}
