// The packages are installed outside the checkout, and only require() looks in NODE_PATH.
import { createRequire } from 'node:module'

const require = createRequire(import.meta.url)

export default [
  require('@eslint/js').configs.recommended,
  { files: ['**/*.mjs'], languageOptions: { globals: require('globals').node } },
  // The console's page, and the test that runs functions in it.
  {
    files: ['**/*.js', '**/console.test.mjs'],
    languageOptions: { globals: require('globals').browser },
  },
]
