// The official MCP client through the gateway. tests/e2e/test_tools_sdk.py runs the cases named
// "http", and tests/long/test_filesystem_server.py those named "filesystem".
import assert from 'node:assert/strict'
import { execFile } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { EventEmitter, once } from 'node:events'
import { createServer } from 'node:http'
import { test } from 'node:test'
import { promisify } from 'node:util'

import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js'
import { InMemoryEventStore } from '@modelcontextprotocol/sdk/examples/shared/inMemoryEventStore.js'
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js'
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js'
import { z } from 'zod'

const PATIENT = { timeout: 600_000 }

const cli = async (...words) => (await promisify(execFile)('cc-sandbox', words)).stdout
const text = (words) => ({ content: [{ type: 'text', text: words }] })
const data = (result) => result.content.slice(1, -1).map((block) => block.text).join('')

async function connect(t) {
  const { url, token } = JSON.parse(await cli('tool', 'endpoint', process.env.SANDBOX, '--json'))
  const client = new Client({ name: 'test', version: '1' })
  const errors = []
  client.onerror = (error) => errors.push(error)
  await client.connect(new StreamableHTTPClientTransport(new URL(url), {
    requestInit: { headers: { Authorization: `Bearer ${token}` } },
  }))
  t.after(async () => {
    assert.deepEqual(errors, [])
    await client.close()
  })
  const call = (name, args, options) =>
    client.callTool({ name, arguments: args }, undefined, { ...PATIENT, ...options })
  return { client, call }
}

function tools(events) {
  const server = new McpServer({ name: 'test', version: '1' })
  const report = (extra, progress) => extra.sendNotification({
    method: 'notifications/progress',
    params: { progressToken: extra._meta.progressToken, progress, total: 3 },
  })
  server.registerTool('add', {
    inputSchema: { a: z.number(), b: z.number() },
    outputSchema: { sum: z.number() },
  }, ({ a, b }) => ({ ...text(`${a + b}`), structuredContent: { sum: a + b } }))
  server.registerTool('count', {}, async (extra) => {
    for (const step of [1, 2, 3]) { // Each waits until the client has the last, so none is held up.
      await Promise.all([once(events, 'seen'), report(extra, step)])
    }
    return text('counted')
  })
  server.registerTool('wait', {}, async (extra) => {
    await Promise.all([once(extra.signal, 'abort'), report(extra, 1)])
    events.emit('aborted')
    return text('too late')
  })
  server.registerTool('poll', {}, async (extra) => {
    await Promise.all([once(events, 'seen'), report(extra, 1)])
    await Promise.all([once(events, 'GET'), extra.closeSSEStream()])
    await new Promise(setImmediate)
    return text('resumed')
  })
  server.registerTool('push', {}, () => text('pushed'))
  return server
}

async function register(t, name, options) {
  const events = new EventEmitter()
  const sessions = new Map()
  const listener = createServer(async (request, response) => {
    let transport = sessions.get(request.headers['mcp-session-id'])
    if (!transport) {
      transport = new StreamableHTTPServerTransport({
        onsessioninitialized: (id) => sessions.set(id, transport),
        ...options,
      })
      await tools(events).connect(transport)
    }
    const handled = transport.handleRequest(request, response)
    events.emit(request.method)
    await handled
  }).listen(0, '127.0.0.1')
  t.after(() => listener.close().closeAllConnections())
  await once(listener, 'listening')
  await cli('tool', 'add', name, '--url', `http://127.0.0.1:${listener.address().port}/mcp`)
  return events
}

test('http: a server with sessions and streams', async (t) => {
  const events = await register(t, 'math', {
    sessionIdGenerator: randomUUID, eventStore: new InMemoryEventStore(), retryInterval: 10,
  })
  const { client, call } = await connect(t)
  await client.ping()
  assert.deepEqual((await client.listTools()).tools.map((tool) => tool.name),
    ['add', 'count', 'poll', 'push', 'wait'].map((name) => `math__${name}`))
  assert.deepEqual((await call('math__add', { a: 1, b: 2.5 })).structuredContent, { sum: 3.5 })
  assert.match((await call('math__add', { a: 'one' })).content[0].text, /do not fit the schema/)
  await assert.rejects(call('math__divide'), { code: -32602 })

  const steps = []
  const onprogress = ({ progress }) => {
    steps.push(progress)
    events.emit('seen')
  }
  assert.equal(data(await call('math__count', {}, { onprogress })), 'counted')
  assert.deepEqual(steps, [1, 2, 3])
  assert.equal(data(await call('math__poll', {}, { onprogress })), 'resumed')

  const controller = new AbortController()
  await Promise.all([once(events, 'aborted'), assert.rejects(
    call('math__wait', {}, { signal: controller.signal, onprogress: () => controller.abort() }))])

  let approval
  const approve = ({ message }) => (approval ??= cli('approval', 'approve', message.split(' ').pop()))
  assert.equal(data(await call('math__push', {}, { onprogress: approve })), 'pushed')
  await approval
})

test('http: a server without sessions that answers in JSON', async (t) => {
  await register(t, 'plain', { enableJsonResponse: true })
  const { call } = await connect(t)
  const sums = await Promise.all([1, 2, 3].map((a) => call('plain__add', { a, b: a })))
  assert.deepEqual(sums.map(data), ['2', '4', '6'])
})

test('filesystem: the official server, in a sandbox', async (t) => {
  const { client, call } = await connect(t)
  const names = (await client.listTools()).tools.map((tool) => tool.name)
  assert.deepEqual(names, ['fs__list_directory', 'fs__read_text_file', 'fs__write_file'])

  const content = 'Grüße 🙂\n'.repeat(20_000)
  assert.equal((await call('fs__write_file', { path: '/data/open/a.txt', content })).isError, false)
  const [file, listing] = await Promise.all([
    call('fs__read_text_file', { path: '/data/open//./a.txt' }),
    call('fs__list_directory', { path: '/data/open' })])
  assert.equal(data(file), content)
  assert.equal(file.structuredContent.content, content)
  assert.match(data(listing), /a\.txt/)
  assert.match(data(await call('fs__read_text_file', { path: '/data/open/absent' })), /ENOENT/)

  // The server itself would allow these.
  for (const [name, args] of [
    ['fs__read_text_file', { path: '/data/open/../closed.txt' }],
    ['fs__move_file', { source: '/data/open/a.txt', destination: '/data/open/b.txt' }]]) {
    assert.equal((await call(name, args))._meta['cc-sandbox/outcome'], 'denied')
  }

  // Reading a FIFO never ends.
  const controller = new AbortController()
  const stuck = call('fs__read_text_file', { path: '/data/open/fifo' }, { signal: controller.signal })
  const last = async () =>
    JSON.parse(await cli('audit', '--tool', 'fs/read_text_file', '--json'))
      .find((event) => event.detail.includes('fifo'))
  while (!await last());
  controller.abort()
  await assert.rejects(stuck)
  while (!(await last()).outcome);
  assert.match((await last()).note, /cancelled/)
  assert.match(data(await call('fs__list_directory', { path: '/data/open' })), /fifo/)
})
