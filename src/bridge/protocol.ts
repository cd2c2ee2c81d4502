// The constants of protocol/README.md.

export const VERSION = 2;

export const Kind = { hello: 0, call: 1, result: 2, error: 3, done: 4, release: 5, callback: 6, memory: 7 } as const;

export const Control = { cancel: 0, forget: 1, shutdown: 2 } as const;

export const Iterability = { none: 0, iterable: 1, iterator: 2 } as const;
