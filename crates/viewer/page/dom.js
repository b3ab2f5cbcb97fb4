// Small helpers for the document. Text from a trace only ever becomes text nodes.

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, unknown>} properties
 * @param {(Node | string)[]} children
 */
export function make(tag, properties, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, properties);
  element.append(...children);
  return element;
}

/** @param {HTMLElement} parent */
function itemsIn(parent) {
  return /** @type {HTMLElement[]} */ ([...parent.querySelectorAll(".item")]);
}

/**
 * Replaces an element's children, and gives the keyboard back to the one with the same id, or else to an item.
 * Of the children of the class `item`, only one is reached by Tab.
 * @param {HTMLElement} parent
 * @param {Node[]} children
 */
export function replaceKeepingFocus(parent, children) {
  const focusedId = parent.contains(document.activeElement) ? document.activeElement?.id : undefined;
  parent.replaceChildren(...children);
  const items = itemsIn(parent);
  const focused = focusedId ? document.getElementById(focusedId) : null;
  const stop = items.find((item) => item === focused) ?? items.find((item) => item.closest(".chosen")) ?? items[0];
  for (const item of items) item.tabIndex = item === stop ? 0 : -1;
  if (focusedId) (focused ?? stop)?.focus({ preventScroll: true });
}

/**
 * @param {HTMLElement} parent
 * @param {KeyboardEvent} event
 */
export function moveAmongItems(parent, event) {
  const items = itemsIn(parent);
  const from = items.findIndex((item) => item === event.target);
  const to = { ArrowUp: from - 1, ArrowDown: from + 1, Home: 0, End: items.length - 1 }[event.key];
  if (from < 0 || to === undefined || !items[to]) return;
  event.preventDefault();
  items[from].tabIndex = -1;
  items[to].tabIndex = 0;
  items[to].focus();
}

/**
 * Options that stay the same are left alone, since their list may be open.
 * @param {HTMLSelectElement} select
 * @param {string[]} values
 * @param {string} chosen
 */
export function setOptions(select, values, chosen) {
  const isSame = JSON.stringify([...select.options].map((option) => option.value)) === JSON.stringify(values);
  if (!isSame) select.replaceChildren(...values.map((value) => make("option", { value }, value)));
  if (select.value !== chosen) select.value = chosen;
}

/** @param {number} milliseconds */
export function pause(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/** Waits while a button or a row is held down, by the pointer or by the space bar. */
export async function untilReleased() {
  while (document.querySelector(":is(button, input[type=checkbox], label, tr):active")) await pause(20);
}

/**
 * @param {string} id
 * @param {boolean} isEnabled
 */
export function enable(id, isEnabled) {
  byId(id).toggleAttribute("disabled", !isEnabled);
}

/**
 * @param {string} buttonId
 * @param {string} textId
 */
export function copyOnClick(buttonId, textId) {
  const button = byId(buttonId);
  button.onclick = async () => {
    await navigator.clipboard.writeText(byId(textId).textContent ?? "");
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1200);
  };
}
