import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buildAccount } from '../../src/cli/demo/account.ts';
import { readSnapshot } from '../../src/sources/snapshot/read.ts';
import { buildReplayEvidence, type SnapshotRequest } from '../../src/sources/snapshot/replay.ts';
import { createScratchDirectory } from './cli.ts';

/**
 * Writes the demo account as AWS CLI output to a new directory, one file per key. `mutate` can edit or add files first.
 */
export function createSnapshotDirectory(mutate: (files: Record<string, any>) => void = () => {}) {
  const account = buildAccount({ publicIp: '198.51.100.24' });
  const { Instances, OwnerId, Subnets, SecurityGroups, NetworkAcls, RouteTables, InternetGateways, Vpcs } = account;
  const resourceLists = {
    Reservations: [{ OwnerId, Instances }],
    Subnets,
    SecurityGroups,
    NetworkAcls,
    RouteTables,
    InternetGateways,
    Vpcs,
  };
  const files: Record<string, any> = structuredClone({
    ...Object.fromEntries(Object.entries(resourceLists).map(([key, list]) => [key, { [key]: list }])),
    options: { VpcBlockPublicAccessOptions: { InternetGatewayBlockMode: 'off' } },
  });
  mutate(files);
  const directory = createScratchDirectory();
  for (const [index, [name, content]] of Object.entries(files).entries()) {
    const isRaw = typeof content === 'string' || Buffer.isBuffer(content);
    writeFileSync(
      join(directory, name.includes('.') ? name : `out${index}`),
      isRaw ? content : JSON.stringify(content),
    );
  }
  return directory;
}

export async function loadSnapshotEvidence(directory: string, request: Partial<SnapshotRequest> = {}) {
  return buildReplayEvidence(await readSnapshot(directory), { probe: true, source: '203.0.113.7', ...request })
    .evidence;
}
