// `cc-sandbox mcp`, driven by the official client. tests/e2e/test_mcp_command.py starts this.
import assert from 'node:assert/strict'
import { execFileSync, spawnSync } from 'node:child_process'
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { after, before, test } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'

import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js'

const timeout = 1000 * Number(process.env.PATIENCE)
const cli = (...words) => execFileSync('cc-sandbox', words, { encoding: 'utf8', input: 'canary' })
const running = () => JSON.parse(cli('ls', '--json')).map(sandbox => sandbox.sandboxID)

async function until(condition) {
  for (const end = Date.now() + timeout; !(await condition()); await sleep(100)) {
    assert.ok(Date.now() < end, `never: ${condition}`)
  }
}

async function connect(...options) {
  const client = new Client({ name: 'test', version: '1' })
  client.faults = []
  client.onerror = error => client.faults.push(error.message)
  await client.connect(new StdioClientTransport({
    command: 'cc-sandbox', args: ['mcp', '--tee', 'sim', ...options], env: process.env,
  }), { timeout })
  return client
}

let client
async function attempt(name, args = {}, options = {}, through = client) {
  const result = await through.callTool({ name, arguments: args }, undefined, { timeout, ...options })
  return { failed: result.isError, texts: result.content.map(part => part.text) }
}

async function call(...words) {
  const { failed, texts } = await attempt(...words)
  assert.ok(!failed, texts.join('\n'))
  return texts
}

async function refused(pattern, ...words) {
  const { failed, texts } = await attempt(...words)
  assert.ok(failed, texts.join('\n'))
  assert.match(texts.join('\n'), pattern)
}

before(async () => {
  mkdirSync('project')
  writeFileSync('project/a.txt', 'one\ntwo\ntwo\n')
  cli('secret', 'set', 'GIVEN', '--host', 'a.test')
  cli('secret', 'set', 'OTHER', '--release')
  client = await connect('--workspace', 'project', '--allow', 'a.test', '--secret', 'GIVEN',
    '--max-sandboxes', '2')
})
after(() => client.close())

test('it offers sandboxes, and nothing that decides', async () => {
  assert.deepEqual((await client.listTools()).tools.map(tool => tool.name).sort(), [
    'create_sandbox', 'edit_file', 'kill_sandbox', 'list_files', 'list_sandboxes', 'read_file',
    'run_command', 'save_changes', 'write_file'])
  assert.match(client.getInstructions(), /"network": \["a.test"\]/)
  await client.ping()
  await assert.rejects(attempt('approve'), /no such tool/)
  assert.deepEqual(running(), [])
})

test('first calls that come together share one sandbox', async () => {
  const [said, failed] = await Promise.all([
    call('run_command', { command: 'pwd; printf "\\0\\377\\t\\n"' }),
    attempt('run_command', { command: 'echo no >&2; exit 3', cwd: '/tmp' })])
  assert.deepEqual(said, ['/workspace\n??\t\n', '[exit status 0]'])
  assert.deepEqual(failed, { failed: true, texts: ['no\n', '[exit status 3]'] })
  assert.equal(running().length, 1)
})

test('files are written, edited, read and listed', async () => {
  await call('write_file', { path: 'new/b.bin', content: 'AP8=', encoding: 'base64' })
  assert.deepEqual(await call('read_file', { path: 'new/b.bin', encoding: 'base64' }), ['AP8='])
  await refused(/not UTF-8/, 'read_file', { path: '/workspace/new/b.bin' })
  await refused(/more than once/, 'edit_file', { path: 'a.txt', old_text: 'two', new_text: '' })
  await Promise.all([
    call('edit_file', { path: 'a.txt', old_text: 'one', new_text: 'é' }),
    call('edit_file', { path: 'a.txt', old_text: 'two', new_text: '2', replace_all: true })])
  assert.deepEqual(await call('read_file', { path: 'a.txt' }), ['é\n2\n2\n'])
  assert.deepEqual(await call('read_file', { path: 'a.txt', offset: 2, limit: 1 }),
    ['2\n', '[for more, give offset 3]'])
  assert.match((await call('list_files', { depth: 2 }))[0], / 2 \/workspace\/new\/b.bin\n/)
  await refused(/No such file|not found|not exist/i, 'read_file', { path: `${process.cwd()}/project/a.txt` })
})

test('changes come back only as a patch', async () => {
  const patch = (await call('save_changes')).at(-1).split(': ')[1]
  assert.match(readFileSync(patch, 'utf8'), /^\+é$/m)
  assert.equal(readFileSync('project/a.txt', 'utf8'), 'one\ntwo\ntwo\n')
})

test('long output is cut', async () => {
  await call('write_file', { path: '/tmp/long', content: '€'.repeat(30000) })
  const [line, note] = await call('read_file', { path: '/tmp/long' })
  assert.deepEqual([line, note], ['€'.repeat(21845), '[the line is cut; for more, give offset 2]'])
  const [output] = await call('run_command', { command: 'seq 30000' })
  assert.match(output, /^1\n2\n.*\[119742 bytes are left out\].*\n30000\n$/s)
})

test('a command reports progress, and ends when it is cancelled or out of time', async () => {
  const status = async name => (await attempt('run_command', { command: `pidof ${name}` })).texts.at(-1)
  const runs = async name => await status(name) === '[exit status 0]'
  const gone = async name => await status(name) === '[exit status 1]'
  await call('run_command', { command: 'tail -f /dev/null >/tmp/log 2>&1 &' })
  const stop = new AbortController()
  const heard = []
  const long = attempt('run_command', { command: 'echo begun; sleep 1000; :' },
    { signal: stop.signal, onprogress: ({ message }) => heard.push(message) })
  await until(async () => heard.includes('begun') && await runs('sleep'))
  stop.abort('enough')
  await assert.rejects(long, /enough/)
  await until(() => gone('sleep'))
  await refused(/timeout of 1 s/, 'run_command', { command: 'sleep 1000; :', timeout: 1 })
  await until(() => gone('sleep'))
  assert.ok(await runs('tail'))
})

test('the model cannot widen the command line', async () => {
  for (const wider of [{ allow: ['*'] }, { image: 'base' }, { cc: { secrets: ['OTHER'] } }]) {
    await refused(/no arguments/, 'create_sandbox', wider)
  }
  const made = JSON.parse((await call('create_sandbox'))[0])
  const { sandbox } = made
  assert.deepEqual(made, { sandbox, state: 'running', tee: 'sim', simulated: true })
  const reaches = host => !spawnSync('cc-sandbox', ['policy', 'explain', '--sandbox', sandbox, host]).status
  assert.deepEqual(['a.test', 'b.test'].map(reaches), [true, false])
  const [variables] = await call('run_command', { sandbox, command: 'env' })
  assert.match(variables, /GIVEN=/)
  assert.doesNotMatch(variables, /OTHER|canary/)
  await refused(/2 sandboxes at once/, 'create_sandbox')
  await refused(/name one/, 'run_command', { command: 'true' })
  await call('kill_sandbox', { sandbox })
  assert.equal(JSON.parse((await call('list_sandboxes'))[0]).length, 1)
})

test('each server has only its own sandboxes, which end with it', async () => {
  const [sandbox] = running()
  const other = await connect()
  await refused(/no such sandbox/, 'run_command', { sandbox, command: 'true' }, {}, other)
  await refused(/no such sandbox/, 'kill_sandbox', { sandbox }, {}, other)
  await call('run_command', { command: 'true' }, {}, other)
  process.kill(other.transport.pid, 'SIGKILL')
  await until(() => running().length === 1)
  // A notification that crosses a cancellation is the only thing that the client may mind.
  assert.deepEqual(client.faults.filter(fault => !/progress/.test(fault)), [])
  await client.close()
  await until(() => running().length === 0)
})
