// The console in headless Chromium. tests/e2e/test_console.py sets the scene, and checks the effects.
import assert from 'node:assert/strict'
import { after, afterEach, before, test } from 'node:test'

import { chromium } from 'playwright-core'

const scene = JSON.parse(process.env.SCENE)
let browser, context, page
const complaints = []

async function open(url) {
  const tab = await context.newPage()
  tab.on('pageerror', (error) => complaints.push(error.message))
  tab.on('dialog', (dialog) => complaints.push(`a dialog: ${dialog.message()}`))
  tab.on('console', (line) => /Content.Security|Trusted/i.test(line.text()) && complaints.push(line.text()))
  await tab.goto(url)
  return tab
}

async function shoot(name) {
  if (!scene.screenshots) return
  await page.screenshot({ path: `${scene.screenshots}/${name}.png` })
}

/** Reaches a control with the Tab key alone, and presses Enter. */
async function press(control) {
  await control.waitFor()
  for (let i = 0; !(await control.evaluate((one) => one === document.activeElement)); i++) {
    assert.ok(i < 60, 'Tab does not reach it')
    await page.keyboard.press('Tab')
  }
  await page.keyboard.press('Enter')
}

const named = (within, name) => within.getByRole('button', { name, exact: true, disabled: false })
const card = (list, text) => page.locator(`#${list} > li`, { hasText: text })
const confirm = async (verb) => {
  await press(named(page.getByRole('dialog'), verb))
  await page.getByRole('dialog').waitFor({ state: 'hidden' })
}

before(async () => {
  browser = await chromium.launch({
    executablePath: scene.chromium,
    timeout: scene.patienceMs,
    args: ['--disable-gpu', '--disable-quic', '--disable-background-networking',
      '--disable-component-update', '--disable-sync', '--no-proxy-server',
      '--host-resolver-rules=MAP *.localhost 127.0.0.1, MAP * ~NOTFOUND'],
  })
  context = await browser.newContext({ viewport: { width: 1100, height: 760 } })
  context.setDefaultTimeout(scene.patienceMs)
  page = await open(scene.console)
})
afterEach(() => assert.deepEqual(complaints.splice(0), []))
after(() => browser?.close())

test('only an approver key logs in', async () => {
  await page.getByLabel('Approver key').fill(scene.agentKey)
  await page.keyboard.press('Enter')
  await page.getByText('only a person may use the console').waitFor()
  await shoot('login')
  await page.getByLabel('Approver key').fill(scene.approverKey)
  await page.keyboard.press('Enter')
  await page.getByText('owner · operator of default').waitFor()
  assert.deepEqual(await context.cookies(), [])
})

test('a sandbox shows its checks, and that it is simulated', async () => {
  const sandbox = card('sandboxes', scene.sandbox)
  await press(sandbox.getByText('Attestation checks'))
  await sandbox.locator('.checks li', { hasText: /passed.*signature/ }).first().waitFor()
  assert.ok(await sandbox.getByText('SIMULATED', { exact: true }).isVisible())
  await page.evaluate(() => scrollTo(0, document.body.scrollHeight))
  assert.equal((await page.locator('#simulated').boundingBox()).y, 0)
  await shoot('checks')
  await page.evaluate(() => scrollTo(0, 0))
})

test('markup and invisible characters show as text', async () => {
  const call = card('pending', scene.tool)
  const shown = await call.locator('pre').textContent()
  for (const part of [scene.markup, '9007199254740993']) assert.ok(shown.includes(part), shown)
  assert.deepEqual(await call.locator('pre mark').allTextContents(), ['\\u202E', '\\u001B'])
  assert.ok((await card('sandboxes', scene.sandbox).textContent()).includes(scene.markup))
  assert.match(await card('pending', 'POST').locator('h3').textContent(), /<i>x<\/i>/)
  assert.equal(await page.locator('main :is(script, img[src=x], i)').count(), 0)
})

test('the page cannot parse a string as HTML', async () => {
  await assert.rejects(page.evaluate(() => { document.body.innerHTML = '<b>' }), /TrustedHTML/)
  await page.evaluate(() => {}) // By now the browser has reported it.
  complaints.length = 0
})

test('a page from a sandbox approves nothing, though the browser is logged in', async () => {
  const hostile = await context.newPage()
  const statuses = []
  const session = await context.newCDPSession(hostile)
  await session.send('Network.enable')
  session.on('Network.responseReceivedExtraInfo', (reply) => statuses.push(reply.statusCode))
  await hostile.goto(scene.hostilePage)
  await hostile.waitForFunction(() => document.title.startsWith('{'))
  assert.deepEqual(JSON.parse(await hostile.title()),
    { read: false, withToken: false, framed: false, opened: false, storage: 0 })
  assert.ok(statuses.filter((status) => status === 403).length >= 3, `${statuses}`)
  assert.equal((await context.cookies(scene.console)).length, 1, 'its cookie was planted')
  await hostile.close()
  await page.reload()
  await card('pending', scene.tool).waitFor()
  assert.equal(await page.locator('#pending > li').count(), 2)
})

test('one call is denied and one approved, by keyboard', async () => {
  await press(named(card('pending', 'POST'), 'Deny…'))
  await page.getByLabel('Reason').fill('not today')
  await confirm('Deny')
  await card('pending', 'POST').waitFor({ state: 'detached' })
  await shoot('live')
  await press(named(card('pending', scene.tool), 'Approve…'))
  assert.equal(await page.evaluate(() => document.activeElement.textContent), 'Cancel')
  assert.ok((await page.getByRole('dialog').locator('pre').textContent()).includes(scene.markup))
  await shoot('approve')
  await confirm('Approve')
  await page.getByText('No call is waiting.').waitFor()
})

test('the audit timeline is searched', async () => {
  await press(named(card('sandboxes', scene.sandbox), 'History'))
  await card('events', 'sandbox.create').waitFor()
  await card('events', `mail__${scene.markup}`).waitFor()
  assert.equal(await page.locator('#events :is(img, i)').count(), 0)
  await shoot('audit')
  await page.getByLabel('Action or tool').fill('approval.approve')
  await page.keyboard.press('Enter')
  await card('events', 'sandbox.create').waitFor({ state: 'detached' })
  await press(card('events', 'approval.approve').locator('summary'))
  await page.locator('#events dt:text-is("approver") + dd:has-text("owner")').waitFor()
})

test('a sandbox is killed', async () => {
  await press(page.getByRole('link', { name: 'Live' }))
  await press(named(card('sandboxes', scene.spare), 'Kill…'))
  await confirm('Kill')
  await card('sandboxes', scene.spare).waitFor({ state: 'detached' })
})

test('the kill switch is pulled and lifted', async () => {
  await press(page.getByRole('link', { name: 'Kill switch' }))
  await page.getByLabel('Stop a').selectOption('thread')
  await page.getByLabel('Id or name').fill(scene.markup)
  await page.keyboard.press('Enter')
  await page.getByLabel('Reason').fill('left\u202Eright\u200B')
  await confirm('Stop')
  await page.getByText('Stopped: 1 ended').waitFor()
  await card('stops', 'leftU+202ErightU+200B').waitFor()
  await page.emulateMedia({ colorScheme: 'dark' })
  await shoot('kill-switch')
  await press(named(card('stops', scene.markup), 'Lift…'))
  await confirm('Lift')
  await page.getByText('Nothing is stopped.').waitFor()
  await press(named(page, 'Log out'))
  await page.getByLabel('Approver key').waitFor()
})

test('the link of an embedded broker works once, and shows its dead letters', async () => {
  page = await open(scene.link)
  await press(page.getByRole('link', { name: 'Dead letters' }))
  assert.ok(!page.url().includes('link='))
  await press(card('dead', 'POST').getByText('Arguments'))
  await card('dead', 'too-late').locator('pre').waitFor()
  await page.setViewportSize({ width: 420, height: 760 })
  await shoot('dead-letters')
  await press(named(card('dead', 'POST'), 'Dismiss…'))
  await confirm('Dismiss')
  await page.getByText('No call has timed out.').waitFor()
  await (await open(scene.link)).getByText('new and unused').waitFor()
})
