// The kill switch.
import { call, list } from './api.js'
import { ask } from './confirm.js'
import { button, facts, find, localTime, make, part, showList, text } from './dom.js'

/**
 * @typedef {object} Stop
 * @property {string} id
 * @property {string} scope
 * @property {string} name
 * @property {string} tenant
 * @property {string} reason
 * @property {import('./api.js').User} by
 * @property {string} createdAt
 */

/** @type {Record<string, string>} */
const EFFECTS = {
  sandbox: 'If it runs, it is destroyed. Neither it nor a snapshot of it starts until you lift this.',
  thread: 'Its running sandboxes are destroyed, and none starts or resumes until you lift this.',
  user: 'Their running sandboxes are destroyed and their keys are revoked for good. ' +
    'Nothing of theirs starts or resumes until you lift this.',
  tenant: 'All its running sandboxes are destroyed, and all its keys but your approver keys are ' +
    'revoked for good. Nothing starts or resumes until you lift this.',
}

/**
 * @param {string} scope
 * @param {string} name
 * @param {string} tenant Empty for one's own.
 */
export function askToStop(scope, name, tenant) {
  const query = tenant ? `?${new URLSearchParams({ tenant })}` : ''
  ask({
    verb: 'Stop',
    tone: 'danger',
    title: [`Stop the ${scope} `, text(name), tenant && scope !== 'tenant' && text(` of ${tenant}`)],
    body: [make('p', '', EFFECTS[scope])],
    wantsReason: true,
    act: async (reason) => {
      /** @type {{keysRevoked: number, sandboxes: {ended: number, paused: number, running: number}}} */
      const { keysRevoked, sandboxes } = await call('POST', `/stops${query}`, { scope, name, reason })
      if (sandboxes.running > 0) {
        throw new Error(`The stop is in force, but ${sandboxes.running} of its sandboxes have not ` +
          'ended yet. Stop again to wait for them.')
      }
      return `Stopped: ${sandboxes.ended} ended, ${sandboxes.paused} kept paused, ` +
        `${keysRevoked} keys revoked.`
    },
  })
}

/** @param {Stop} stop */
function describe(stop) {
  return facts({
    Tenant: stop.tenant,
    By: `${stop.by.name} (${stop.by.role})`,
    Since: localTime(stop.createdAt),
    Reason: stop.reason,
  })
}

/** @param {Stop} stop */
function askToLift(stop) {
  ask({
    verb: 'Lift',
    tone: 'primary',
    title: [`Lift the stop of the ${stop.scope} `, text(stop.name)],
    body: [make('p', '', 'Its sandboxes may start and resume again. Revoked keys stay revoked.'),
      describe(stop)],
    act: async () => {
      await call('DELETE', `/stops/${stop.id}`)
      return 'Lifted.'
    },
  })
}

/** @param {Stop} stop */
function card(stop) {
  return make('li', 'card',
    make('div', 'head', make('h3', '', `${stop.scope} `, text(stop.name)),
      make('div', 'buttons', button('Lift…', '', () => askToLift(stop)))),
    describe(stop))
}

export async function refreshStops() {
  /** @type {{items: Stop[], more: boolean}} */
  const page = await list('/stops', {}, 2)
  page.items.sort((a, b) => b.createdAt.localeCompare(a.createdAt))
  showList('stops', page, (stop) => stop.id, card)
  part('stop-count').textContent = page.items.length ? String(page.items.length) : ''
}

const form = find('switch', HTMLFormElement)
form.addEventListener('submit', (event) => {
  event.preventDefault()
  const fields = new FormData(form)
  askToStop(`${fields.get('scope')}`, `${fields.get('name')}`, `${fields.get('tenant')}`.trim())
})
