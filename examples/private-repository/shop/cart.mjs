import { addTax } from 'add-tax'

export function total(items) {
  return addTax(items.reduce((sum, item) => sum + item.price, 0))
}
