import { Duplex, type Readable, type Writable } from 'node:stream';

/** Joins two streams into one. `Duplex.from` documents this form, but its type declaration omits it. */
export function createDuplex(readable: Readable, writable: Writable): Duplex {
  return Duplex.from({ readable, writable } as unknown as Readable);
}
