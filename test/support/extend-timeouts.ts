// Importing this module extends the product's fixed timeouts, such as the 3 s for the IP address service, so that a
// slow machine does not reach them. Retry delays and a short --timeout are below the range, and a long one is above it.
const MIN_DELAY_MS = 2000;
const MAX_DELAY_MS = 15_000;
const EXTENSION_FACTOR = 5;

function extendDelay(delayMs = 0) {
  return delayMs >= MIN_DELAY_MS && delayMs <= MAX_DELAY_MS ? delayMs * EXTENSION_FACTOR : delayMs;
}

globalThis.setTimeout = new Proxy(setTimeout, {
  apply: (target, _, [callback, delayMs, ...args]) => target(callback, extendDelay(delayMs), ...args),
});
AbortSignal.timeout = new Proxy(AbortSignal.timeout, {
  apply: (target, receiver, [delayMs]) => target.call(receiver, extendDelay(delayMs)),
});
