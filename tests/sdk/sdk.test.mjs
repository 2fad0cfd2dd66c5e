// Run by tests/e2e/test_sdk.py, which starts the broker and sets the SDK's variables.
import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import { after, test } from 'node:test'
import { setTimeout as pause } from 'node:timers/promises'

import {
  AuthenticationError,
  CommandExitError,
  FileNotFoundError,
  InvalidArgumentError,
  Sandbox,
  TimeoutError,
} from 'e2b'

const PATIENCE_MS = 120_000

// An address that is unset would be E2B's own service.
for (const name of ['E2B_API_URL', 'E2B_SANDBOX_URL', 'E2B_DOMAIN']) {
  assert.ok(process.env[name], `${name} is not set`)
}

const sandbox = await Sandbox.create({
  envs: { SHARED: 'sandbox' },
  metadata: { suite: 'sdk' },
  timeoutMs: 3_600_000,
  requestTimeoutMs: PATIENCE_MS,
})
const { commands, files, pty } = sandbox
after(() => sandbox.kill())

async function until(holds) {
  const end = Date.now() + PATIENCE_MS
  while (!(await holds())) {
    assert.ok(Date.now() < end, `never true: ${holds}`)
    await pause(50)
  }
}

async function output(script, options) {
  return (await commands.run(script, options)).stdout
}

test('the sandbox is listed, and can be connected to', async () => {
  const listed = await Sandbox.list({ query: { metadata: { suite: 'sdk' } } }).nextItems()
  assert.deepEqual(listed.map((each) => each.sandboxId), [sandbox.sandboxId])
  assert.ok(await (await Sandbox.connect(sandbox.sandboxId)).isRunning())
})

test('a command has its user, folder and variables', async () => {
  const script = 'echo $(whoami) $PWD $SHARED'
  assert.equal(await output(script), 'user /home/user sandbox\n')
  assert.equal(await output(script, { user: 'root', cwd: '/tmp', envs: { SHARED: 'own' } }),
    'root /tmp own\n')
  assert.equal(await output('sudo whoami'), 'root\n')
  await assert.rejects(commands.run('true', { user: 'nemo' }), AuthenticationError)
  await assert.rejects(commands.run('true', { cwd: '/none' }), InvalidArgumentError)
})

test('a failure has its status and both outputs', async () => {
  const error = await commands.run('echo out é; echo err >&2; exit 3').catch((thrown) => thrown)
  assert.ok(error instanceof CommandExitError)
  assert.deepEqual([error.exitCode, error.stdout, error.stderr], [3, 'out é\n', 'err\n'])
  await assert.rejects(commands.run('sleep 1000', { timeoutMs: 500 }), TimeoutError)
})

test('a background command takes input, and outlives its reader', async () => {
  const first = await commands.run('cat', { background: true, stdin: true })
  await commands.sendStdin(first.pid, 'one\n')
  await until(() => first.stdout === 'one\n')
  await first.disconnect()
  assert.ok((await commands.list()).some((each) => each.pid === first.pid))
  const second = await commands.connect(first.pid)
  await commands.sendStdin(first.pid, 'two\n')
  await commands.closeStdin(first.pid)
  assert.equal((await second.wait()).stdout, 'two\n')
})

test('a command can be killed', async () => {
  const sleeper = await commands.run('sleep 1000', { background: true })
  assert.ok(await sleeper.kill())
  await assert.rejects(sleeper.wait(), { exitCode: -1, error: 'signal: killed' })
  assert.equal(await commands.kill(sleeper.pid), false)
})

test('a terminal has a size, job control and an exit status', async () => {
  let screen = ''
  const onData = (data) => (screen += Buffer.from(data))
  const terminal = await pty.create({ cols: 80, rows: 24, onData, timeoutMs: 0 })
  const type = (keys) => pty.sendInput(terminal.pid, Buffer.from(keys))
  await pty.resize(terminal.pid, { cols: 100, rows: 30 })
  await type('sh -c "stty size; exec sleep 1000"\n')
  await until(() => screen.includes('30 100'))
  screen = ''
  await type('\x03')
  await until(() => screen.includes('$ '))
  await type('exit\n')
  await assert.rejects(terminal.wait(), { exitCode: 130 })
})

test('files are written and read in every form', async () => {
  const data = randomBytes(3 << 20)
  for (const options of [{}, { useOctetStream: true }, { gzip: true }]) {
    const written = await files.write('deep/er/data', new Blob([data]), options)
    assert.equal(written.path, '/home/user/deep/er/data')
    assert.ok(data.equals(await files.read('deep/er/data', { format: 'bytes' })))
    await files.remove('deep')
  }
  await files.write([{ path: '/tmp/a "b"/é', data: 'one' }, { path: '~/empty', data: '' }])
  assert.equal(await output('cat /tmp/a*/é empty; stat -c %U /tmp/a*'), 'oneuser\n')
  assert.equal(await files.read('empty'), '')
  await assert.rejects(files.read('deep/er/data'), FileNotFoundError)
})

test('files are described, listed and moved', async () => {
  assert.deepEqual([await files.makeDir('tree/a'), await files.makeDir('tree/a')], [true, false])
  await files.write('tree/file', 'four', { metadata: { author: 'me' } })
  const moved = await files.rename('tree/file', 'tree/b/file')
  assert.deepEqual([moved.size, moved.permissions, moved.owner, moved.metadata],
    [4, '-rw-r--r--', 'user', { author: 'me' }])
  assert.ok(Math.abs(moved.modifiedTime - Date.now()) < PATIENCE_MS)
  assert.deepEqual((await files.list('tree', { depth: 2 })).map((each) => each.name),
    ['a', 'b', 'file'])
  assert.equal(await files.exists('tree/file'), false)
})

test('a watch sees into new folders', async () => {
  const seen = new Map()
  await files.makeDir('watched')
  const watch = await files.watchDir('watched',
    (event) => seen.set(`${event.type} ${event.name}`, event.entry),
    { recursive: true, includeEntry: true })
  await files.makeDir('watched/new')
  await until(() => seen.has('create new'))
  await commands.run('echo text >watched/new/file')
  await until(() => seen.has('write new/file'))
  assert.equal(seen.get('write new/file').size, 5)
  await watch.stop()
})

test('signed URLs work without a key', async () => {
  const body = new FormData()
  body.append('file', 'by link')
  assert.ok((await fetch(await sandbox.uploadUrl('linked'), { method: 'POST', body })).ok)
  assert.equal(await (await fetch(await sandbox.downloadUrl('linked'))).text(), 'by link')
  const expired = await sandbox.downloadUrl('linked', { useSignatureExpiration: -10 })
  assert.deepEqual(await (await fetch(expired)).json(),
    { code: 401, message: 'signature is already expired' })
})

test('a server in the sandbox is reached through its port', async () => {
  // The name that getHost() gives needs wildcard DNS, so it goes in the routing headers.
  const [port, id] = sandbox.getHost(8000).split(/[-.]/)
  const route = { 'E2b-Sandbox-Id': id, 'E2b-Sandbox-Port': port }
  const get = (headers) => fetch(`${process.env.E2B_SANDBOX_URL}/page`, { headers })
  const allowed = { ...route, 'e2b-traffic-access-token': sandbox.trafficAccessToken }
  assert.match((await (await get(allowed)).json()).message, /port is not open/)
  await files.write('site/page', 'served')
  await commands.run('python3 -m http.server 8000 --bind 127.0.0.1',
    { cwd: 'site', background: true, timeoutMs: 0 })
  await until(async () => (await (await get(allowed)).text()) === 'served')
  assert.equal((await get(route)).status, 403)
})

test('killing the sandbox ends its commands', async () => {
  const sleeper = await commands.run('sleep 1000', { background: true })
  await sandbox.kill()
  await assert.rejects(sleeper.wait(), /killed or reached its end of life/)
  assert.equal(await sandbox.isRunning(), false)
})
