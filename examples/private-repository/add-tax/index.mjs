export const addTax = cents => Math.round(cents * 1.2)
