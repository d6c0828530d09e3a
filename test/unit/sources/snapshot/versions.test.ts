import { readFileSync } from 'node:fs';
import { Ajv } from 'ajv';
import { createGenerator } from 'ts-json-schema-generator';
import { describe, expect, test } from 'vitest';
import { addPathChanges } from '../../../../src/engine/since/index.ts';
import type { Evidence } from '../../../../src/model/evidence.ts';
import { diagnose, RULES } from '../../../../src/rules/index.ts';
import { computeChecksum, decodeEvidence, encodeEvidence } from '../../../../src/sources/snapshot/format.ts';
import { FORMAT_VERSION } from '../../../../src/sources/snapshot/migrations.ts';
import { readSnapshot } from '../../../../src/sources/snapshot/read.ts';
import { buildHealthyEvidence } from '../../../support/evidence.ts';
import { createSnapshotDirectory, loadSnapshotEvidence } from '../../../support/snapshots.ts';
import {
  buildAclAllowRule,
  buildCidrPeer,
  buildModelRoute,
  buildSshRules,
  buildTwoVpcEvidence,
} from '../../../support/two-vpc-evidence.ts';

const FORMAT_VERSIONS = Array.from({ length: FORMAT_VERSION }, (_, index) => index + 1);

// Rejects any key that the `Evidence` type does not declare, and so any key that a migration did not rename.
const validateEvidence = new Ajv({ allowUnionTypes: true }).compile(
  createGenerator({ path: 'src/model/evidence.ts', skipTypeCheck: true }).createSchema('Evidence'),
);

function decodeAsVersion1(evidence: unknown) {
  const file = { format: 'sshwhy-evidence', version: 1, sha256: computeChecksum(evidence), evidence };
  return decodeEvidence(JSON.stringify(file), 'saved.json');
}

function summarizeDiagnosis(evidence: Evidence) {
  const { verdict, findings } = diagnose(evidence);
  return { verdict, codes: findings.map(({ code }) => code) };
}

function listSchemaErrors(evidence: Evidence) {
  return validateEvidence(evidence) ? [] : validateEvidence.errors;
}

// Users have such files. If this fails, add a migration in src/sources/snapshot/migrations.ts; never regenerate fixtures.
describe.each(FORMAT_VERSIONS)('format version %i', (version) => {
  const directory = `fixtures/evidence/v${version}`;
  const readFixture = (name: string) => JSON.parse(readFileSync(`${directory}/${name}.json`, 'utf8'));

  test.each(Object.entries(readFixture('expected')))(
    '%s opens completely, and keeps its verdict and codes',
    async (name, expected) => {
      const { evidence } = await readSnapshot(`${directory}/${name}.json`);
      expect(summarizeDiagnosis(evidence)).toEqual(expected);
      expect(listSchemaErrors(evidence)).toEqual([]);
      expect(evidence.targets.map(({ probe }) => probe?.attempts.length)).toEqual(
        readFixture(name).evidence.targets.map(({ probe }: any) => probe?.attempts.length),
      );
      if (version === FORMAT_VERSION) expect(evidence).toMatchObject(readFixture(name).evidence);
    },
  );
});

// Version 1 evidence from the test suite, selected to cover the renamed keys, with the result that it gave then.
const RENAMED_KEY_CASES = readFileSync('fixtures/evidence/v1-renamed-keys.jsonl', 'utf8')
  .trim()
  .split('\n')
  .map((line) => JSON.parse(line));

test.each(RENAMED_KEY_CASES)('migrates every key of version 1 evidence that gave $expected.codes', (recorded) => {
  const evidence = decodeAsVersion1(recorded.evidence);
  expect(listSchemaErrors(evidence)).toEqual([]);
  // Findings with the same missing input are now merged, so a code may occur fewer times than it did.
  const { verdict, codes } = summarizeDiagnosis(evidence);
  expect([verdict, new Set(codes)]).toEqual([recorded.expected.verdict, new Set(recorded.expected.codes)]);
});

describe('a field that the first release did not save', () => {
  const getMigratedVerdict = (evidence: Evidence) => diagnose(decodeAsVersion1(evidence)).verdict;

  test("is not added to today's evidence", async () => {
    const evidence = await loadSnapshotEvidence(createSnapshotDirectory());
    expect(decodeAsVersion1(evidence)).toEqual(evidence);
    expect(decodeEvidence(encodeEvidence(evidence), 'saved.json')).toEqual(evidence);
  });

  test('makes it unknown whether an IPv6 range is advertised', () => {
    const buildIpv6Evidence = (privateIpv6Cidrs?: string[]) =>
      buildHealthyEvidence((network: any, target) => {
        Object.assign(network.subnets.items['subnet-1'], { privateIpv6Cidrs });
        network.interfaces.items['eni-1'].ipv6Addresses = ['2600:1f18:1::10'];
        network.securityGroups.items['sg-1'].ingress = buildSshRules(buildCidrPeer('::/0'));
        Object.assign(network.acls.items['acl-1'], {
          inbound: [buildAclAllowRule('::/0')],
          outbound: [buildAclAllowRule('::/0')],
        });
        network.routeTables.items['rtb-1'].routes.push(buildModelRoute('::/0', 'internet-gateway', 'igw-1'));
        target.destination!.kind = 'ipv6';
        target.source = {
          value: { kind: 'cidr', cidr: '2600:1f18:2::7/128' },
          origin: { kind: 'flag', name: '--source' },
        };
      });
    expect([buildIpv6Evidence([]), buildIpv6Evidence()].map(getMigratedVerdict)).toEqual(['ok', 'unknown']);
  });

  test('makes it unknown whether an attachment is in the zone without group references', () => {
    const buildGroupReferenceEvidence = (zone: string) =>
      buildTwoVpcEvidence(({ to, network }) => {
        to.sg.ingress = buildSshRules({ kind: 'group', id: 'sg-2' });
        network.transitGateways.items['tgw-1'].supportsSecurityGroupReferences = true;
        for (const subnet of Object.values<any>(network.subnets.items)) subnet.zone = zone;
      });
    expect(['eu-west-1a', 'us-east-1a'].map(buildGroupReferenceEvidence).map(getMigratedVerdict)).toEqual([
      'ok',
      'unknown',
    ]);
  });

  test('is not reported as unchanged by --since', () => {
    const now = buildTwoVpcEvidence();
    const earlier = decodeAsVersion1(buildTwoVpcEvidence(({ to }) => delete to.attachment.applianceMode));
    const { findings } = addPathChanges(RULES, diagnose(now), now, earlier, 'noon');
    const uncompared = findings.find(({ code }) => code === 'path-not-compared');
    expect(uncompared?.message).toContain('the appliance mode of tgw-attach-1');
  });
});
