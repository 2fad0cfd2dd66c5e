// The running and paused sandboxes, and their attestation.
import { call, list } from './api.js'
import { showHistoryOf } from './audit.js'
import { ask } from './confirm.js'
import {
  badge, button, definitions, facts, localTime, make, onDemand, showList, simulatedBadge, text,
} from './dom.js'
import { askToStop } from './stops.js'

const PAGES = 5

/**
 * @typedef {object} Sandbox
 * @property {string} sandboxID
 * @property {string} templateID
 * @property {'running' | 'paused'} state
 * @property {string} startedAt
 * @property {number} cpuCount
 * @property {number} memoryMB
 * @property {{simulated: boolean, tee: string, user: string, thread?: string,
 *   measurement?: string}} cc
 *
 * @typedef {{name: string, result: 'pass' | 'fail' | 'skip', detail: string}} Check
 *
 * @typedef {object} Attestation
 * @property {boolean} simulated
 * @property {string} release
 * @property {string} verifiedAt
 * @property {{checks: Check[], warnings: string[]}} verdict
 */

const RESULTS = { pass: ['✓ passed', 'good'], fail: ['✗ failed', 'bad'], skip: ['– skipped', 'quiet'] }

/** @param {Check} check */
function checkRow(check) {
  const [label, tone] = RESULTS[check.result]
  return make('li', '', make('span', tone, label), text(check.name),
    make('span', 'quiet', text(check.detail ?? '')))
}

/** @param {Sandbox} sandbox */
async function loadChecks(sandbox) {
  /** @type {Attestation} */
  const record = await call('GET', `/sandboxes/${sandbox.sandboxID}/attestation`)
  return [
    definitions({
      Verified: localTime(record.verifiedAt),
      Release: record.release,
      Measurement: sandbox.cc.measurement,
    }),
    make('ul', 'checks', ...record.verdict.checks.map(checkRow)),
    ...record.verdict.warnings.map((warning) => make('p', 'wait', text(warning))),
    record.simulated &&
      make('p', 'wait', 'A simulator on the host signed this evidence. It proves nothing about hardware.'),
  ]
}

/** @param {Sandbox} sandbox */
function describe(sandbox) {
  return facts({
    User: sandbox.cc.user,
    Thread: sandbox.cc.thread,
    Image: sandbox.templateID,
    Size: `${sandbox.cpuCount} CPU, ${sandbox.memoryMB} MB`,
    Started: localTime(sandbox.startedAt),
  })
}

/** @param {Sandbox} sandbox */
function askToKill(sandbox) {
  ask({
    verb: 'Kill',
    tone: 'danger',
    title: [`Kill the sandbox ${sandbox.sandboxID}`],
    body: [make('p', '', 'Its memory and files are lost, even if it is paused.'), describe(sandbox)],
    act: async () => {
      await call('DELETE', `/sandboxes/${sandbox.sandboxID}`)
      return `Killed ${sandbox.sandboxID}.`
    },
  })
}

/** @param {Sandbox} sandbox */
function card(sandbox) {
  const id = sandbox.sandboxID
  const running = sandbox.state === 'running'
  const { simulated, tee } = sandbox.cc
  return make('li', 'card',
    make('div', 'head', make('h3', '', id), badge(sandbox.state, running ? 'good' : 'quiet'),
      simulatedBadge(simulated) || badge(tee.toUpperCase(), 'good'),
      make('div', 'buttons',
        button('History', '', () => showHistoryOf(id)),
        button('Kill…', 'bad', () => askToKill(sandbox)),
        button('Stop…', 'bad', () => askToStop('sandbox', id, '')))),
    describe(sandbox),
    running && onDemand('Attestation checks', () => loadChecks(sandbox)))
}

/** @returns {Promise<Sandbox[]>} */
export async function refreshSandboxes() {
  const page = await list('/v2/sandboxes', {}, PAGES)
  showList('sandboxes', page, (one) => `${one.sandboxID} ${one.state} ${one.cc.measurement}`, card)
  return page.items
}
