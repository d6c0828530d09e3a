import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { applyReportEdits } from '../support/apply-edits.ts';
import { ASSIGNMENT_CASES, runFix } from '../support/fix-cases.ts';
import { EDIT_CASES } from '../support/origin-cases.ts';
import { runPreflight } from '../support/preflight.ts';
import { createDirectoryWithFiles } from '../support/terraform.ts';
import { runLabCommand } from './support/lab.ts';

// Without a provider block of its own, every module shares one provider process.
const BASE_NETWORK = readFileSync('fixtures/preflight/base/network.tf', 'utf8').replace(/^provider[^}]*\}/, '');

/** Converts the variables file `text` to the arguments of a module call, which `terraform validate` checks. */
function toModuleArguments(name: string, text: string) {
  if (!name.endsWith('.json')) return text;
  return Object.entries(JSON.parse(text))
    .map(([key, value]) => `${key} = ${JSON.stringify(value)}`)
    .join('\n');
}

test('terraform validate accepts the edits of each fix', async () => {
  const rootFiles: Record<string, string> = {};
  for (const [index, { files }] of EDIT_CASES.entries()) {
    const editedFiles = Object.entries(applyReportEdits(files, await runPreflight('', {}, files)));
    const moduleArguments = editedFiles.flatMap(([name, text]) =>
      name.includes('.tfvars') ? toModuleArguments(name, text) : [],
    );
    rootFiles[`case_${index}.tf`] =
      `module "case_${index}" {\nsource = "./case_${index}"\n${moduleArguments.join('\n')}\n}\n`;
    rootFiles[`case_${index}/network.tf`] = BASE_NETWORK;
    for (const [name, text] of editedFiles) rootFiles[`case_${index}/${name}`] = text;
  }
  const cwd = createDirectoryWithFiles(rootFiles);
  await runLabCommand('terraform', ['init', '-no-color', `-plugin-dir=${process.env.SSHWHY_LAB_TOOLS}/plugins`], {
    cwd,
  });
  expect(await runLabCommand('terraform', ['validate', '-no-color'], { cwd })).toContain('Success');
}, 240_000);

test('the result of preflight --fix passes terraform fmt -check and validate', async () => {
  const cases = [
    ...EDIT_CASES.map(({ files }) => files),
    ...ASSIGNMENT_CASES.map(({ original }) => ({ 'main.tf': original })),
  ];
  const rootFiles: Record<string, string> = {};
  for (const [index, files] of cases.entries()) {
    for (const [name, text] of Object.entries({ 'network.tf': BASE_NETWORK, ...files }))
      rootFiles[`case_${index}/${name}`] = text;
  }
  const cwd = createDirectoryWithFiles(rootFiles);
  await runLabCommand('terraform', ['fmt', '-recursive'], { cwd });
  for (const index of cases.keys()) expect((await runFix(join(cwd, `case_${index}`))).edits).not.toEqual([]);
  expect(await runLabCommand('terraform', ['fmt', '-recursive', '-check', '-diff'], { cwd })).toBe('');
  // The previous test validates the other cases.
  const moduleCalls = ASSIGNMENT_CASES.map(
    (_, index) => `module "case_${index}" {\nsource = "./case_${EDIT_CASES.length + index}"\n}\n`,
  );
  writeFileSync(join(cwd, 'main.tf'), moduleCalls.join(''));
  await runLabCommand('terraform', ['init', '-no-color', `-plugin-dir=${process.env.SSHWHY_LAB_TOOLS}/plugins`], {
    cwd,
  });
  expect(await runLabCommand('terraform', ['validate', '-no-color'], { cwd })).toContain('Success');
}, 240_000);
