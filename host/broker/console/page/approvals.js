// Calls that wait for a person, and those that waited in vain.
import { call, list } from './api.js'
import { ask } from './confirm.js'
import {
  button, codePoint, facts, localTime, make, marked, messageOf, onDemand, part, showList,
  simulatedBadge, text,
} from './dom.js'

const DEAD_PAGES = 10

/**
 * @typedef {object} Approval
 * @property {string} id
 * @property {string} action
 * @property {string} user
 * @property {string | null} thread
 * @property {string} sandboxID
 * @property {boolean} simulated
 * @property {string} createdAt
 * @property {string} expiresAt
 */

// The broker writes arguments as JSON in ASCII. This finds its escapes, and anything else odd.
const ESCAPE = /(\\u[0-9a-fA-F]{4}|\\.|[^\n -~])/u

/** @param {string} escape */
function showEscape(escape) {
  if (!escape.startsWith('\\')) return codePoint(escape)
  return /^\\["\\/]/.test(escape) ? escape : make('mark', '', escape)
}

/**
 * The text is never parsed here, which would round large numbers.
 * @param {Approval} approval
 */
async function loadArguments(approval) {
  /** @type {{arguments: string | null}} */
  const whole = await call('GET', `/approvals/${approval.id}`)
  if (whole.arguments === null) throw new Error('its arguments are no longer kept')
  const block = make('pre', '')
  for (const piece of marked(whole.arguments, ESCAPE, showEscape)) block.append(piece || '')
  block.tabIndex = 0
  return block
}

/**
 * @param {Approval} approval
 * @param {string} deadline
 */
function origin(approval, deadline) {
  return facts({
    'Sandbox': approval.sandboxID,
    'User': approval.user,
    'Thread': approval.thread,
    'Asked': localTime(approval.createdAt),
    [deadline]: localTime(approval.expiresAt),
  })
}

/**
 * @param {Approval} approval
 * @param {boolean} approves
 * @param {Node | null} shown Its arguments.
 */
function decide(approval, approves, shown) {
  const verb = approves ? 'Approve' : 'Deny'
  ask({
    verb,
    tone: approves ? 'primary' : 'danger',
    title: [`${verb} `, text(approval.action), ' ', simulatedBadge(approval.simulated)],
    body: [origin(approval, 'Times out'), shown && shown.cloneNode(true)],
    wantsReason: true,
    act: async (reason) => {
      await call('POST', `/approvals/${approval.id}/${verb.toLowerCase()}`, { reason })
      return approves ? 'Approved, for this one call.' : 'Denied.'
    },
  })
}

/**
 * @param {Approval} approval
 * @param {HTMLElement[]} buttons
 */
function head(approval, ...buttons) {
  return make('div', 'head', make('h3', '', text(approval.action)),
    simulatedBadge(approval.simulated), make('div', 'buttons', ...buttons))
}

/**
 * It cannot be approved until its arguments are on the page.
 * @param {Approval} approval
 */
function pendingCard(approval) {
  /** @type {HTMLElement | null} */
  let shown = null
  const approve = button('Approve…', 'primary', () => decide(approval, true, shown))
  const deny = button('Deny…', '', () => decide(approval, false, shown))
  const card = make('li', 'card', head(approval, deny, approve), origin(approval, 'Times out'))
  approve.disabled = true
  loadArguments(approval).then((block) => {
    card.append((shown = block))
    approve.disabled = false
  }, (error) => {
    card.append(make('p', 'error', messageOf(error)))
    card.removeAttribute('data-key') // The next refresh makes it again.
  })
  return card
}

/** @param {Approval} approval */
function askToDismiss(approval) {
  ask({
    verb: 'Dismiss',
    tone: 'primary',
    title: ['Take ', text(approval.action), ' off this list'],
    body: [origin(approval, 'Timed out')],
    wantsReason: true,
    act: async (reason) => {
      await call('POST', `/approvals/${approval.id}/deny`, { reason })
      await refreshDeadLetters()
      return 'Dismissed.'
    },
  })
}

/** @param {Approval} approval */
function deadCard(approval) {
  const dismiss = button('Dismiss…', '', () => askToDismiss(approval))
  return make('li', 'card', head(approval, dismiss), origin(approval, 'Timed out'),
    onDemand('Arguments', async () => [await loadArguments(approval)]))
}

/** @returns {Promise<Approval[]>} */
export async function refreshPending() {
  const page = await list('/approvals', { state: 'pending' }, 1)
  showList('pending', page, (approval) => approval.id, pendingCard)
  const count = page.items.length ? `${page.items.length}${page.more ? '+' : ''}` : ''
  part('pending-count').textContent = count
  document.title = count ? `(${count}) cc-sandbox` : 'cc-sandbox'
  return page.items
}

export async function refreshDeadLetters() {
  const page = await list('/approvals', { state: 'expired' }, DEAD_PAGES)
  page.items.reverse()
  showList('dead', page, (approval) => approval.id, deadCard)
}
