// Builds elements, and patches the page to match them. Strings only ever become text nodes.
//
// Each view renders its complete content, and `patchChildren` changes only the nodes that differ. So focus,
// scroll position, typed text and expanded `<details>` elements survive an update.

/** @typedef {Node | string | false | null | undefined | 0} Child */
/** @typedef {Child | (Child | Child[])[]} Children */

/** The properties that were passed to `h` for each element. @type {WeakMap<Node, Record<string, unknown>>} */
const propertiesByNode = new WeakMap();

/**
 * Creates an element. The name `h` is the hyperscript convention.
 * `key` identifies it among its siblings. An `isStatic` element is not patched while its `key` is unchanged.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {(Partial<HTMLElementTagNameMap[Tag]> & { key?: string | number, isStatic?: boolean }) | string} properties
 *   an object, or only the class name
 * @param {Children[]} children
 * @returns {NoInfer<HTMLElementTagNameMap[Tag]>}
 */
export function h(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  const normalized = typeof properties === "string" ? { className: properties } : properties;
  // Children come first, because a `<select>` accepts `value` only after it has its options.
  element.append(...toNodes(children));
  propertiesByNode.set(element, normalized);
  return Object.assign(element, normalized);
}

/** @param {Children[]} children @returns {Node[]} */
const toNodes = (children) =>
  children.flat(2).flatMap((child) => (child ? [typeof child === "string" ? new Text(child) : child] : []));

/** @param {Node} node */
const getNodeIdentity = (node) =>
  `${node.nodeName} ${propertiesByNode.get(node)?.key ?? (node instanceof Element ? node.classList[0] : "")}`;

/**
 * Updates the child nodes of `parent` to match `children`, reusing existing nodes.
 * @param {Element} parent
 * @param {Children[]} children
 */
export function patchChildren(parent, ...children) {
  const reusableNodes = Map.groupBy(parent.childNodes, getNodeIdentity);
  const nextNodes = toNodes(children).map((node) => {
    const existing = reusableNodes.get(getNodeIdentity(node))?.shift();
    return existing ? updateNode(existing, node) : node;
  });
  for (const unused of [...reusableNodes.values()].flat()) unused.remove();
  let next = parent.firstChild;
  for (const node of nextNodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {Node} existing @param {Node} replacement */
function updateNode(existing, replacement) {
  if (!(existing instanceof HTMLElement && replacement instanceof HTMLElement)) {
    if (existing.nodeValue !== replacement.nodeValue) existing.nodeValue = replacement.nodeValue;
    return existing;
  }
  const properties = propertiesByNode.get(replacement) ?? {};
  if (properties.isStatic) return existing;
  copyAttributes(existing, replacement);
  patchChildren(existing, [...replacement.childNodes]);
  for (const name of Object.keys({ ...propertiesByNode.get(existing), ...properties })) {
    const isLive = name.startsWith("on") || name === "value" || name === "checked";
    if (isLive && Reflect.get(existing, name) !== properties[name])
      Reflect.set(existing, name, properties[name] ?? null);
  }
  propertiesByNode.set(existing, properties);
  return existing;
}

/**
 * Copies all attributes except `open`, which the user controls.
 * @param {HTMLElement} existing
 * @param {HTMLElement} replacement
 */
function copyAttributes(existing, replacement) {
  for (const name of new Set([...existing.getAttributeNames(), ...replacement.getAttributeNames()])) {
    const value = replacement.getAttribute(name);
    if (name === "open" || value === existing.getAttribute(name)) continue;
    if (name === "style") existing.style.cssText = replacement.style.cssText;
    else if (value === null) existing.removeAttribute(name);
    else existing.setAttribute(name, value);
  }
}

/**
 * @template {Element} ElementType
 * @param {string} selector
 * @param {new () => ElementType} elementClass
 */
export function requireElement(selector, elementClass) {
  const element = document.querySelector(selector);
  if (!(element instanceof elementClass)) throw new Error(`no ${elementClass.name} matches the selector ${selector}`);
  return element;
}

/** @param {string} selector */
export const focusElement = (selector) => /** @type {HTMLElement | null} */ (document.querySelector(selector))?.focus();

/** Returns the form control whose listener is handling `event`. @param {Event} event */
export const getEventControl = (event) => /** @type {HTMLInputElement} */ (event.currentTarget);

/**
 * Renders a button. It ignores the second click of a double click, because by then the button may belong to the next
 * issue.
 * @param {string} label
 * @param {() => unknown} handleClick
 * @param {string} [shortcut]
 */
export function renderButton(label, handleClick, className = "", shortcut) {
  const onclick = (/** @type {MouseEvent} */ event) => {
    if (event.detail < 2) handleClick();
  };
  return h(
    "button",
    { type: "button", className, onclick },
    label,
    shortcut && h("kbd", { ariaHidden: "true" }, shortcut),
  );
}

/**
 * Renders a link that opens in a new tab, or plain text if `url` is not an HTTP(S) URL.
 * @param {string | null | undefined} url
 * @param {Child} text
 */
export function renderExternalLink(url, text) {
  const isHttpUrl = url && /^https?:\/\//i.test(url);
  return isHttpUrl ? h("a", { href: url, target: "_blank", rel: "noreferrer" }, text) : h("span", {}, text);
}

/** @param {string} heading @param {Child[]} details */
export const renderEmptyState = (heading, ...details) => h("div", "empty", h("h2", {}, heading), h("p", {}, details));
