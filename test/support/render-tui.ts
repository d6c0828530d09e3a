import { PassThrough, Writable } from 'node:stream';
import { setImmediate } from 'node:timers/promises';
import { render } from 'ink';
import { createElement, type ReactNode } from 'react';
import { App } from '../../src/tui/app.tsx';
import { FixStore } from '../../src/tui/hooks/fix-store.ts';

export const KEYS = {
  enter: '\r',
  tab: '\t',
  backspace: '\x7f',
  // The kitty encoding. Ink holds a bare ESC byte until a timer expires.
  escape: '\x1b[27u',
  up: '\x1b[A',
  down: '\x1b[B',
  home: '\x1b[H',
  end: '\x1b[F',
  ctrlC: '\x03',
  ctrlP: '\x10',
  ctrlR: '\x12',
  ctrlU: '\x15',
};

const OSC_52_PREFIX = '\x1b]52;c;';
/** Input handling, rendering, effects and measuring each take at most one turn of the event loop. */
const IDLE_TURN_COUNT = 8;

/** Renders `screen` on a fake terminal that records frames, clipboard writes and bells. */
export function renderTui(screen: ReactNode, { columns = 80, rows = 24, hasColor = false } = {}) {
  const terminal = { frame: '', frameCount: 0, bellCount: 0, copiedTexts: [] as string[] };
  const write = (text: string, _encoding: string, callback: () => void) => {
    if (text === '\x07') terminal.bellCount++;
    else if (text.startsWith(OSC_52_PREFIX)) {
      terminal.copiedTexts.push(Buffer.from(text.slice(OSC_52_PREFIX.length, -1), 'base64').toString());
    } else if (text.trim() !== '') Object.assign(terminal, { frame: text, frameCount: terminal.frameCount + 1 });
    callback();
  };
  const stdout: any = Object.assign(new Writable({ write, decodeStrings: false }), { columns, rows });
  const stdin: any = Object.assign(new PassThrough(), { isTTY: true, setRawMode() {} });
  // In debug mode, Ink writes every frame in full and without cursor movements.
  const options = { stdin, stdout, debug: true, interactive: true, patchConsole: false };
  const fixStore = new FixStore();
  const app = render(createElement(App, { hasColor, fixStore, children: screen }), options);

  /** Waits until rendering is idle, and returns the frame. */
  async function readFrame() {
    for (let idleTurns = 0; idleTurns < IDLE_TURN_COUNT; idleTurns++) {
      const { frameCount } = terminal;
      await setImmediate();
      if (terminal.frameCount !== frameCount) idleTurns = 0;
    }
    return terminal.frame;
  }

  /** Writes each of `inputs` to stdin as one chunk, and returns the resulting frame. */
  async function press(...inputs: string[]) {
    await readFrame();
    for (const input of inputs) {
      stdin.write(input);
      await readFrame();
    }
    return terminal.frame;
  }

  function resize(size: { columns: number; rows: number }) {
    Object.assign(stdout, size).emit('resize');
  }

  return {
    terminal,
    fixStore,
    readFrame,
    press,
    resize,
    unmount: () => app.unmount(),
    waitUntilExit: app.waitUntilExit,
  };
}
