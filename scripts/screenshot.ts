// Makes docs/loop.svg from the built demo's shell in tmux. The demo runs in a network namespace with only loopback.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { stripVTControlCharacters } from 'node:util';
import stringWidth from 'string-width';

const SCENARIO = 'group';
const COLUMNS = 100;
/** Enough for the whole session, so that nothing scrolls out. */
const TERMINAL_ROWS = 150;
/** Each input is typed once the screen matches `prompt`. */
const STEPS = [
  { prompt: /demo\$\s*$/, input: 'clear; PS1="$ "' },
  { prompt: /^\$\s*$/, input: 'sshwhy web-1' },
  { prompt: /FAIL.*quit/s, input: 'q' },
  { prompt: /\n\$\s*$/, input: 'sshwhy fix web-1' },
  { prompt: /\[y\/N\]\s*$/, input: 'y' },
  { prompt: /SSH works.*\n\$\s*$/s, input: 'sshwhy connect web-1' },
];
const REMOTE_PROMPT = /ubuntu@web-1:~\$\s*$/;
/** The parts of the session that the picture shows, as patterns of their first and last lines. */
const EXCERPTS: [first: RegExp, last: RegExp][] = [
  [/^\$ sshwhy web-1/, /FAIL/],
  [/✓ Instance/, /✗ TCP/],
  [/\(web\) inbound/, /Fix \(/],
  [/^\$ sshwhy fix/, /SSH works/],
  [/^\$ sshwhy connect/, REMOTE_PROMPT],
];
const CELL = { width: 8.4, height: 18 };
const MARGIN = 12;
const [BACKGROUND, FOREGROUND] = ['#14181f', '#d7dde5'];
const PALETTE = [BACKGROUND, '#ff7b72', '#56d364', '#e3b341', '#79c0ff', '#d2a8ff', '#56d4dd', FOREGROUND];
const GRAY = '#8b949e';
/** The demo takes a few seconds; the rest is for a busy machine. */
const TIMEOUT_MS = 60_000;
const POLL_INTERVAL_MS = 300;

const root = fileURLToPath(new URL('..', import.meta.url));

async function captureScreen(): Promise<string> {
  const home = mkdtempSync(join(tmpdir(), 'sshwhy-picture-'));
  const options = {
    encoding: 'utf8' as const,
    env: { PATH: `${process.env.PATH}:/usr/sbin`, HOME: home, LANG: 'C.UTF-8' },
  };
  const server = ['-u', '-f', '/dev/null', '-S', join(home, 'tmux')];
  const runTmux = (...args: string[]): string => execFileSync('tmux', [...server, ...args], options);
  const isolation = ['unshare', '--net', '--map-root-user', 'sh', '-c', 'ip link set lo up && exec "$@"', 'sh'];
  const demo = [process.execPath, join(root, 'bin/sshwhy.js'), 'demo', SCENARIO, '--shell'];
  const waitForPrompt = async (prompt: RegExp): Promise<void> => {
    const deadline = Date.now() + TIMEOUT_MS;
    const readScreen = (): string => runTmux('capture-pane', '-p', '-J');
    while (!prompt.test(readScreen())) {
      if (Date.now() > deadline) throw new Error(`The screen does not match ${prompt}:\n${readScreen()}`);
      await sleep(POLL_INTERVAL_MS);
    }
  };
  runTmux('new-session', '-d', '-x', `${COLUMNS}`, '-y', `${TERMINAL_ROWS}`, ...isolation, ...demo);
  try {
    for (const { prompt, input } of STEPS) {
      await waitForPrompt(prompt);
      // The TUI reads single keys; the shell reads lines.
      runTmux('send-keys', input, ...(input === 'q' ? [] : ['Enter']));
    }
    await waitForPrompt(REMOTE_PROMPT);
    return runTmux('capture-pane', '-p', '-e', '-J').replace(/\/\S*\/sshwhy-demo-\w+/g, '~');
  } finally {
    runTmux('kill-server');
    rmSync(home, { recursive: true });
  }
}

/** Returns the lines of `EXCERPTS`, with an ellipsis for each omitted part and a blank line before each command. */
function selectExcerpts(screen: string): string[] {
  const lines = screen.split('\n');
  let start = 0;
  const findLine = (pattern: RegExp): number => {
    start = lines.findIndex((line, index) => index >= start && pattern.test(stripVTControlCharacters(line)));
    if (start < 0) throw new Error(`No line matches ${pattern}:\n${screen}`);
    return start;
  };
  return EXCERPTS.flatMap(([first, last], index) => {
    const [firstLine = '', ...rest] = lines.slice(findLine(first), findLine(last) + 1);
    const command = stripVTControlCharacters(firstLine);
    const ellipsis = index === 0 ? [] : ['\x1b[0;2m  …\x1b[0m'];
    if (!command.startsWith('$')) return [...ellipsis, firstLine, ...rest];
    return [...ellipsis, ...(index === 0 ? [] : ['']), `\x1b[0;1;34m${command}\x1b[0m`, ...rest];
  });
}

interface Style {
  bold?: boolean;
  dim?: boolean;
  underline?: boolean;
  inverse?: boolean;
  color?: string;
  fill?: string;
}

/** The change that each SGR code makes. */
const STYLES: Record<string, Style> = {
  0: { bold: false, dim: false, underline: false, inverse: false, color: undefined, fill: undefined },
  1: { bold: true },
  2: { dim: true },
  4: { underline: true },
  7: { inverse: true },
  39: { color: undefined },
  49: { fill: undefined },
  90: { color: GRAY },
};
for (const [index, color] of PALETTE.entries()) {
  Object.assign(STYLES, { [30 + index]: { color }, [40 + index]: { fill: color } });
}

const toPixels = (columns: number): number => Number((columns * CELL.width).toFixed(1));
const escapeXml = (text: string): string => text.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);

/** Each word and symbol is pinned to its cells, so that the columns line up in any monospace font. */
function drawRun(run: string, column: number, row: number, style: Style): string {
  const foreground = style.color ?? (style.dim ? GRAY : FOREGROUND);
  const [color, fill] = style.inverse ? [style.fill ?? BACKGROUND, foreground] : [foreground, style.fill];
  const top = row * CELL.height;
  const width = toPixels(stringWidth(run));
  const box = `<rect x="${toPixels(column)}" y="${top}" width="${width}" height="${CELL.height}" fill="${fill}"/>`;
  const face = `${style.bold ? ' font-weight="bold"' : ''}${style.underline ? ' text-decoration="underline"' : ''}`;
  const words = [...run.matchAll(/[!-~]+(?: [!-~]+)*|(\S)\1*/gu)].map(({ 0: word, index }) => {
    const position = `x="${toPixels(column + stringWidth(run.slice(0, index)))}" y="${top + CELL.height - 5}"`;
    return `<text ${position} textLength="${toPixels(stringWidth(word))}" fill="${color}"${face}>${escapeXml(word)}</text>`;
  });
  return (fill && run ? box : '') + words.join('');
}

function drawScreen(screenLines: string[]): string {
  const style: Style = {};
  const lines = screenLines.map((line, row) => {
    let column = 0;
    const runs = `m${line}`.split('\x1b[').map((part) => {
      const [, codes = '', run = ''] = /^([\d;]*)m(.*)/.exec(part) ?? [];
      for (const code of codes.match(/\d+/g) ?? []) {
        if (!STYLES[code]) throw new Error(`SGR ${code} has no style here.`);
        Object.assign(style, STYLES[code]);
      }
      const start = column;
      column += stringWidth(run);
      return drawRun(run, start, row, style);
    });
    return runs.join('');
  });
  const [width, height] = [toPixels(COLUMNS) + 2 * MARGIN, lines.length * CELL.height + 2 * MARGIN];
  return `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}">
<title>Excerpts of sshwhy demo ${SCENARIO} --shell: diagnose, fix, connect</title>
<rect width="${width}" height="${height}" rx="8" fill="${BACKGROUND}"/>
<g transform="translate(${MARGIN} ${MARGIN})" font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="14">
${lines.filter(Boolean).join('\n')}
</g>
</svg>
`;
}

const screen = await captureScreen();
if ([root, tmpdir()].some((path) => screen.includes(path))) throw new Error(`The screen shows a path:\n${screen}`);
writeFileSync(join(root, 'docs/loop.svg'), drawScreen(selectExcerpts(screen)));
