// Logging in, choosing a view, and keeping it fresh.
import { call, hasSession, logIn, logOut, session } from './api.js'
import { refreshDeadLetters, refreshPending } from './approvals.js'
import { search } from './audit.js'
import { changes } from './confirm.js'
import { find, messageOf, part } from './dom.js'
import { refreshSandboxes } from './sandboxes.js'
import { refreshStops } from './stops.js'

const REFRESH_MS = 2000
const LINK = '#link='

/** @param {unknown} error */
function showStale(error) {
  part('stale').replaceChildren('This page is out of date: ', messageOf(error))
}

async function refreshOnce() {
  const [sandboxes, pending] =
    await Promise.all([refreshSandboxes(), refreshPending(), refreshStops()])
  part('simulated').hidden =
    !sandboxes.some((one) => one.cc.simulated) && !pending.some((one) => one.simulated)
  part('stale').replaceChildren()
}

// One at a time, so that an older reply never replaces a newer one.
let refreshed = Promise.resolve()

function refresh() {
  refreshed = refreshed.then(refreshOnce).catch(showStale)
  return refreshed
}

async function keepFresh() {
  await refresh()
  setTimeout(keepFresh, REFRESH_MS)
}

/** @returns {HTMLElement} The view that the address names. */
function showView() {
  const wanted = document.getElementById(`view-${location.hash.slice(1)}`) ?? part('view-live')
  for (const link of document.querySelectorAll('nav a')) {
    const view = part(`view-${link.getAttribute('href')?.slice(1)}`)
    view.hidden = view !== wanted
    link.ariaCurrent = view.hidden ? null : 'page'
  }
  if (wanted.id === 'view-audit') search()
  if (wanted.id === 'view-dead-letters') refreshDeadLetters().catch(showStale)
  return wanted
}

async function showConsole() {
  /** @type {import('./api.js').User} */
  const user = await call('GET', '/whoami')
  part('who').textContent = `${user.name} · ${user.role} of ${user.tenant}`
  part('switch-tenant').hidden = user.role !== 'operator'
  part('login').hidden = true
  part('console').hidden = false
  showView()
  keepFresh()
}

/** @param {unknown} [error] */
function showLogin(error) {
  part('login').hidden = false
  part('login-error').replaceChildren(error ? messageOf(error) : '')
  part('key').focus()
}

async function start() {
  if (location.hash.startsWith(LINK)) {
    const token = location.hash.slice(LINK.length)
    history.replaceState(null, '', '/')
    await logIn(token)
  }
  return hasSession() ? showConsole() : showLogin()
}

part('login-form').addEventListener('submit', (event) => {
  event.preventDefault()
  const field = find('key', HTMLInputElement)
  const key = field.value.trim()
  field.value = ''
  logIn(key).then(showConsole).catch(showLogin)
})
part('logout').addEventListener('click', logOut)
session.addEventListener('ended', () => location.reload()) // Nothing of it stays on the page.
changes.addEventListener('changed', refresh)
addEventListener('hashchange', () => {
  if (location.hash.startsWith(LINK)) location.reload()
  else if (hasSession()) showView().querySelector('h2')?.focus()
})
start().catch(showLogin)
