import { total } from './cart.mjs'

const found = total([{ price: 100, quantity: 3 }])
console.log(`three at 100, with tax: expected 360, found ${found}`)
process.exitCode = found === 360 ? 0 : 1
