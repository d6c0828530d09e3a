import { split } from 'shlex';
import { isMissing } from '../../../../src/model/fact.ts';
import { formatOrigin } from '../../../../src/model/setting-origin.ts';
import {
  type AnsibleContext,
  type AnsibleRun,
  type AnsibleSetting,
  loadAnsibleRun,
  parseAnsibleCommand,
} from '../../../../src/sources/ansible/index.ts';

/** Loads `commandLine` in /project, with in-memory `files` whose paths are relative to it. */
export function loadRun(
  commandLine: string,
  files: Record<string, string> = {},
  overrides: Partial<AnsibleContext> = {},
  modes: Record<string, number> = {},
): AnsibleRun {
  const contents = new Map(
    Object.entries(files).map(([path, text]) => [path.startsWith('/') ? path : `/project/${path}`, text]),
  );
  return loadAnsibleRun(parseAnsibleCommand(split(commandLine))!, {
    cwd: '/project',
    env: { HOME: '/home/me' },
    files: {
      readFile: (path) => contents.get(path),
      listDirectory(path) {
        const names = [...contents.keys()]
          .filter((key) => key.startsWith(`${path}/`))
          .map((key) => key.slice(path.length + 1).split('/')[0]!);
        return names.length > 0 ? [...new Set(names)] : undefined;
      },
      getMode: (path) => modes[path] ?? 0o755,
    },
    ...overrides,
  });
}

/** Formats `setting` as `value (origin)`, or as its missing reason. */
export function formatSetting(setting: AnsibleSetting<unknown> | undefined): string | undefined {
  return (
    setting &&
    (isMissing(setting) ? `missing: ${setting.missing}` : `${setting.value} (${formatOrigin(setting.origin)})`)
  );
}
