// The dialog that every change goes through. Lists move as they refresh, so a click on one may land
// on another row than was meant; what the dialog shows stays still.
import { find, make, messageOf, part } from './dom.js'

const NOTICE_MS = 8000

/**
 * @typedef {object} Question
 * @property {string} verb The button's label.
 * @property {'primary' | 'danger'} tone
 * @property {import('./dom.js').Child[]} title
 * @property {import('./dom.js').Child[]} body
 * @property {boolean} [wantsReason]
 * @property {(reason: string | undefined) => Promise<string>} act Says what was done.
 */

/** Tells of each change, with the event `changed`. */
export const changes = new EventTarget()

const dialog = find('confirm', HTMLDialogElement)
const reason = find('confirm-reason', HTMLInputElement)
const proceed = find('confirm-do', HTMLButtonElement)
let noticeTimer = 0

/** @param {string} message */
function announce(message) {
  part('notice').textContent = message
  clearTimeout(noticeTimer)
  noticeTimer = setTimeout(() => part('notice').replaceChildren(), NOTICE_MS)
}

/** @param {Question} question */
export function ask(question) {
  const title = make('span', '', ...question.title)
  part('confirm-title').replaceChildren(title)
  part('confirm-body').replaceChildren(make('div', '', ...question.body))
  part('confirm-error').replaceChildren()
  part('confirm-why').hidden = !question.wantsReason
  reason.value = ''
  Object.assign(proceed, { textContent: question.verb, className: question.tone, disabled: false })
  part('confirm-form').onsubmit = async (event) => {
    event.preventDefault()
    proceed.disabled = true
    const stillAsked = () => dialog.open && title.isConnected
    try {
      announce(await question.act(reason.value || undefined))
      if (stillAsked()) dialog.close()
    } catch (error) {
      if (stillAsked()) {
        part('confirm-error').replaceChildren(messageOf(error))
        proceed.disabled = false
      } else {
        announce(`${question.verb} failed: ${messageOf(error).textContent}`)
      }
    }
    changes.dispatchEvent(new Event('changed'))
  }
  dialog.showModal()
  part('confirm-cancel').focus({ preventScroll: true })
  dialog.scrollTop = 0
}

part('confirm-cancel').addEventListener('click', () => dialog.close())
