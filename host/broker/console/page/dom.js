// Building the page. Text only ever becomes text nodes: the CSP forbids parsing it as HTML.

/** @typedef {Node | string | null | false} Child */

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 */
export function find(id, type) {
  const found = document.getElementById(id)
  if (!(found instanceof type)) throw new Error(`the page lacks #${id}`)
  return found
}

/** @param {string} id */
export const part = (id) => find(id, HTMLElement)

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {string} className
 * @param {Child[]} children
 */
export function make(tag, className, ...children) {
  const element = document.createElement(tag)
  if (className) element.className = className
  element.append(...children.filter((child) => child !== null && child !== false))
  return element
}

/**
 * @param {string} value
 * @param {RegExp} pattern With one group, around all of it.
 * @param {(match: string) => Child} show
 */
export function marked(value, pattern, show) {
  return value.split(pattern).map((piece, i) => (i % 2 ? show(piece) : piece))
}

// Controls, direction marks, all that draws nothing, and every space but the plain one.
const UNSEEN = /((?! )[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])/u

/** @param {string} character */
export function codePoint(character) {
  const hex = (character.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, '0')
  return make('mark', '', `U+${hex}`)
}

/**
 * Text that someone else chose, with each character visible.
 * @param {string} value
 */
export const text = (value) => make('span', 'text', ...marked(value, UNSEEN, codePoint))

/** @param {unknown} error */
export const messageOf = (error) => text(error instanceof Error ? error.message : String(error))

/**
 * @param {string} label
 * @param {string} className
 * @param {() => unknown} act
 */
export function button(label, className, act) {
  const element = make('button', className, label)
  element.addEventListener('click', act)
  return element
}

/**
 * @param {string} label
 * @param {string} tone
 */
export const badge = (label, tone) => make('span', `badge ${tone}`, label)

/** @param {boolean} simulated */
export const simulatedBadge = (simulated) => simulated && badge('SIMULATED', 'simulated')

/**
 * In the reader's time zone, as 2026-01-31 12:00:00.
 * @param {string} time
 */
export const localTime = (time) => new Date(time).toLocaleString('sv')

/** @param {Record<string, unknown>} fields */
function given(fields) {
  return Object.entries(fields).filter(([, value]) => (value ?? '') !== '')
}

/** @param {Record<string, unknown>} fields */
export function facts(fields) {
  const items = given(fields).map(([name, value]) =>
    make('span', '', `${name} `, make('b', '', text(String(value)))))
  return make('p', 'facts', ...items)
}

/** @param {Record<string, unknown>} fields */
export function definitions(fields) {
  const items = given(fields).flatMap(([name, value]) =>
    [make('dt', '', name), make('dd', '', text(String(value)))])
  return make('dl', '', ...items)
}

/**
 * Details that are loaded each time that they are opened.
 * @param {string} summary
 * @param {() => Promise<Child[]>} load
 */
export function onDemand(summary, load) {
  const content = make('div', '')
  const details = make('details', '', make('summary', '', summary), content)
  details.addEventListener('toggle', async () => {
    if (!details.open) return
    const loaded = await load().catch((error) => [make('p', 'error', messageOf(error))])
    content.replaceChildren(make('div', '', ...loaded))
  })
  return details
}

/**
 * Makes the list `id` show `items`, and leaves alone the elements of those that have not changed, so
 * that they keep the focus, the selection and what is open.
 * @template T
 * @param {string} id
 * @param {{items: T[], more: boolean}} page
 * @param {(item: T) => string} keyOf
 * @param {(item: T) => HTMLElement} render
 */
export function showList(id, { items, more }, keyOf, render) {
  const list = part(id)
  const shown = new Map([...list.children].map((row) => [row.getAttribute('data-key'), row]))
  const keys = new Set(items.map(keyOf))
  for (const [key, row] of shown) {
    if (keys.has(key ?? '')) continue
    if (row.contains(document.activeElement)) part(`${id}-title`).focus({ preventScroll: true })
    row.remove()
  }
  items.forEach((item, i) => {
    const row = shown.get(keyOf(item)) ?? render(item)
    row.setAttribute('data-key', keyOf(item))
    if (list.children[i] !== row) list.insertBefore(row, list.children[i] ?? null)
  })
  part(`${id}-more`).hidden = !more
}
