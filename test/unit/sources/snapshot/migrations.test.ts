import { describe, expect, test } from 'vitest';
import { serializeReport } from '../../../../src/model/wire/serialize.ts';
import { mapValues, renameKeys } from '../../../../src/sources/snapshot/migration-steps.ts';
import { FORMAT_VERSION, migrateEvidence } from '../../../../src/sources/snapshot/migrations.ts';
import { RELEASED_ATTEMPT } from '../../../support/released-attempt.ts';

function migrateVersion1(evidence: object): any {
  const copy = structuredClone(evidence) as Record<string, unknown>;
  migrateEvidence(copy, 1);
  return copy;
}

function migrateUserData(userData: object) {
  const { network } = migrateVersion1({ network: { instances: { items: { 'i-1': { userData } } } } });
  return network.instances.items['i-1'].userData;
}

describe('migrateEvidence from version 1', () => {
  test('parses a flag origin and keeps any other origin as text', () => {
    const target = {
      source: { value: { kind: 'instance', instanceId: 'i-2' }, origin: '--source' },
      scope: { region: { value: 'eu-west-1', origin: 'AWS_REGION' }, credentials: 'profile dev' },
      keys: [{ origin: 'agent' }],
    };
    expect(migrateVersion1({ targets: [target] }).targets[0]).toMatchObject({
      source: { origin: { kind: 'flag', name: '--source' } },
      scope: {
        region: { origin: { kind: 'formatted', name: 'AWS_REGION' } },
        credentials: { kind: 'formatted', name: 'profile dev' },
      },
      keys: [{ origin: 'agent' }],
    });
  });

  test('renames the keys of an attempt to those that the serializer maps back', () => {
    const { attempts } = migrateVersion1({ targets: [{ probe: { attempts: [RELEASED_ATTEMPT] } }] }).targets[0].probe;
    expect(JSON.stringify(attempts)).not.toMatch(
      /"(tunnelFault|unheeded|barredBy|flooded|unread|unsigned|throwaway|suffices|beyondUs|keysOff|heldBack|leftToSsh|deadAgent|printedFirst|seenSource|folders|faults|obstacle|said)":/,
    );
    expect(serializeReport({ targets: [{ attempts }] } as any).targets[0]?.attempts).toEqual([RELEASED_ATTEMPT]);
  });

  test('converts Terraform declarations to tool-neutral evidence', () => {
    const declarations = {
      'sg-1': { idExpression: 'aws_vpc.main.default_security_group_id', location: { file: 'main.tf', line: 1 } },
      'sg-2': {
        idExpression: 'aws_security_group.web.id',
        location: { file: '.terraform/modules/web/main.tf', line: 1 },
      },
    };
    expect(migrateVersion1({ terraform: { declarations, blockNames: ['aws_vpc.main'] } })).toEqual({
      iac: {
        tool: { displayName: 'Terraform', fixFormat: 'terraform' },
        declarations: {
          'sg-1': { ...declarations['sg-1'], isImplicit: true },
          'sg-2': { ...declarations['sg-2'], isReadOnly: true },
        },
        terraform: { blockNames: ['aws_vpc.main'] },
      },
    });
  });

  test('replaces the kind of a user data issue with its finding code', () => {
    expect(migrateUserData({ faults: [{ kind: 'not-a-mapping' }], faultsBefore20: [{ kind: 'bad-mime' }] })).toEqual({
      issues: [{ code: 'user-data-invalid-yaml', cause: 'not-a-mapping' }],
      legacyIssues: [{ code: 'user-data-bad-part' }],
    });
  });

  test('replaces the label of a YAML type with the type', () => {
    const { issues } = migrateUserData({ faults: [{ kind: 'command-not-text', found: 'a mapping' }] });
    expect(issues).toEqual([{ code: 'user-data-command-not-text', actual: 'mapping' }]);
  });

  test("converts firewalld's deny rule, and adds the lists that early releases did not save", () => {
    const ufwDeny = { tool: 'ufw', action: 'deny', ports: [[22, 22]] };
    const { commands } = migrateUserData({ commands: { firewall: [{ ...ufwDeny, tool: 'firewalld' }, ufwDeny] } });
    expect(commands).toEqual({
      firewall: [{ tool: 'firewalld', action: 'delete-allow', match: 'ssh' }, ufwDeny],
      access: [],
      installedPackages: [],
      bootWaits: [],
    });
  });

  test('leaves malformed evidence for the schema check to reject', () => {
    const malformed = { network: 'text', targets: [null, 7, { probe: { attempts: 'text' } }], terraform: null };
    expect(migrateVersion1(malformed)).toEqual(malformed);
  });
});

test('migrateEvidence applies no conversion to the current version', () => {
  const evidence = { terraform: {} };
  migrateEvidence(evidence, FORMAT_VERSION);
  expect(evidence).toEqual({ terraform: {} });
});

describe('migration steps', () => {
  test('renameKeys selects any depth with **, and can swap two keys', () => {
    const evidence = { a: 1, b: 2, list: [{ nested: { a: 3 } }] };
    renameKeys('**', { a: 'b', b: 'a' })(evidence);
    expect(evidence).toEqual({ a: 2, b: 1, list: [{ nested: { b: 3 } }] });
  });

  test('mapValues maps strings and arrays of strings, and keeps unlisted values', () => {
    const evidence = { items: [{ state: 'old' }, { state: ['old', 'constructor'] }, {}] };
    mapValues('items[]', 'state', { old: 'new' })(evidence);
    expect(evidence).toStrictEqual({ items: [{ state: 'new' }, { state: ['new', 'constructor'] }, {}] });
  });
});
