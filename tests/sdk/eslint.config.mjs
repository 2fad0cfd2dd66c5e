// The packages are installed outside the checkout, and only require() looks in NODE_PATH.
import { createRequire } from 'node:module'

const require = createRequire(import.meta.url)

export default [
  require('@eslint/js').configs.recommended,
  { languageOptions: { globals: require('globals').node } },
]
