import { createMissingFact, type Missing } from '../../model/fact.ts';
import { createEmptyNetwork, parseZoneRegion } from '../../model/network.ts';
import { isRecord } from '../../util/collections.ts';
import {
  addDefaults,
  type JsonObject,
  type MigrationStep,
  mapValues,
  renameKeys,
  updateObjects,
} from './migration-steps.ts';
import { VERSION_2_KEY_RENAMES } from './version-2-keys.ts';

const ATTEMPT = 'targets[].probe.attempts[]';
const USER_DATA = 'network.instances.items.*.userData';
const USER_DATA_ISSUE = `${USER_DATA}.faults|faultsBefore20[]`;

/** The only Region in which an Availability Zone's ID, and not only its name, can change a result. */
const ZONE_ID_REGION = 'us-east-1';
const IMPLICIT_RESOURCE_ID = /\.(default_security_group|default_route_table|main_route_table|default_network_acl)_id$/;
const DOWNLOADED_MODULE_PATH = /(^|[\\/])\.terraform[\\/]modules[\\/]/;
const YAML_TYPES_BY_LABEL = new Map<unknown, string>([
  ['a mapping', 'mapping'],
  ['true or false', 'boolean'],
  ['a number', 'number'],
]);

function createUnsavedFact(description: string): Missing {
  return createMissingFact(`the evidence was saved by a release that did not read ${description}`);
}

/** Marks the fields that the first release did not save as missing facts, because an absent field is a known value. */
function markUnsavedSubnetFields(subnet: JsonObject, { network }: JsonObject): void {
  // Later releases write `privateIpv6Cidrs` even when it is empty.
  if (subnet.privateIpv6Cidrs) return;
  const vpcs = isRecord(network) && isRecord(network.vpcs) ? network.vpcs.items : undefined;
  if (!(isRecord(vpcs) && typeof subnet.vpcId === 'string' && Object.hasOwn(vpcs, subnet.vpcId))) {
    subnet.privateIpv6Cidrs = createUnsavedFact(`whether AWS advertises the IPv6 CIDR blocks of ${subnet.id}`);
  }
  if (typeof subnet.zone === 'string' && parseZoneRegion(subnet.zone) === ZONE_ID_REGION) {
    subnet.zoneId ??= createUnsavedFact(`the Availability Zone ID of ${subnet.id}`);
  }
}

function markUnsavedApplianceMode(attachment: JsonObject): void {
  if (attachment.kind === 'vpc')
    attachment.applianceMode ??= createUnsavedFact(`the appliance mode of ${attachment.id}`);
}

/** Early releases saved the removal of firewalld's ssh service as a `deny` rule. */
function convertFirewalldDeny(change: JsonObject): void {
  if (change.tool !== 'firewalld' || change.action !== 'deny') return;
  delete change.ports;
  Object.assign(change, { action: 'delete-allow', match: 'ssh' });
}

/** Converts the display text at `key` to a `SettingOrigin`. Rules only test for flags, so other text stays formatted. */
function parseOrigins(path: string, key: string): MigrationStep {
  return updateObjects(path, (object) => {
    const name = object[key];
    if (typeof name === 'string') object[key] = { kind: name.startsWith('-') ? 'flag' : 'formatted', name };
  });
}

/** `preflight` has no `--save`, so `terraform` has only `declarations` and `blockNames`. */
function convertTerraformToIac(evidence: JsonObject): void {
  if (!isRecord(evidence.terraform)) return;
  const { declarations, blockNames } = evidence.terraform;
  delete evidence.terraform;
  evidence.iac = {
    tool: { displayName: 'Terraform', fixFormat: 'terraform' },
    declarations,
    terraform: { blockNames },
  };
}

/** Version 1 derived both flags from the declaration's text whenever a rule needed them. */
function addDeclarationFlags(declaration: JsonObject): void {
  const { idExpression, location } = declaration;
  if (IMPLICIT_RESOURCE_ID.test(String(idExpression))) declaration.isImplicit = true;
  if (isRecord(location) && DOWNLOADED_MODULE_PATH.test(String(location.file))) declaration.isReadOnly = true;
}

/** The steps run in order: a path uses the names that the earlier steps have produced. */
const VERSION_1_TO_2: MigrationStep[] = [
  updateObjects('network.subnets.items.*', markUnsavedSubnetFields),
  updateObjects('network.transitAttachments.items.*', markUnsavedApplianceMode),
  updateObjects(`${USER_DATA}.commands.firewall[]`, convertFirewalldDeny),
  addDefaults(`${USER_DATA}.commands`, { access: [], installs: [], bootWaits: [] }),
  convertTerraformToIac,
  updateObjects('iac.declarations.*', addDeclarationFlags),

  parseOrigins('targets[].host|port|source|user', 'origin'),
  parseOrigins('targets[].scope.account|region|profile|askedRegion', 'origin'),
  parseOrigins('targets[].scope', 'credentials'),

  renameKeys(ATTEMPT, {
    tunnelFault: 'tunnelError',
    unheeded: 'unsupportedKeyword',
    barredBy: 'violatedLimit',
    flooded: 'outputLimitExceeded',
  }),
  renameKeys(`${ATTEMPT}.hostTrust.knownHosts`, { unread: 'ignoredLine' }),
  renameKeys(`${ATTEMPT}.login`, {
    unsigned: 'signingError',
    throwaway: 'ephemeralKey',
    beyondUs: 'unsupportedIdentities',
    keysOff: 'publicKeyAuthDisabled',
    heldBack: 'skippedToAvoidLockout',
    leftToSsh: 'requiresSystemSsh',
    deadAgent: 'agentUnreachable',
  }),
  renameKeys(`${ATTEMPT}.login.ephemeralKey`, { suffices: 'isSufficient' }),
  renameKeys(`${ATTEMPT}.command`, { printedFirst: 'leadingOutput', seenSource: 'observedSource' }),
  renameKeys(`${ATTEMPT}.guest`, { folders: 'directories' }),
  renameKeys(`${ATTEMPT}.guest.directories[]`, { faults: 'issues' }),
  renameKeys(`${ATTEMPT}.remoteExec`, { obstacle: 'pathConflict' }),
  renameKeys(`${ATTEMPT}.remoteExec.steps[]`, { said: 'output' }),

  renameKeys('targets[].settingIssues[]', { kind: 'code' }),
  mapValues('targets[].settingIssues[]', 'code', {
    'control-path': 'control-path-unusable',
    forward: 'port-forward-fails',
    'remote-command': 'remote-command-not-found',
    untested: 'ssh-setting-unheeded',
  }),

  updateObjects(USER_DATA_ISSUE, (issue) => {
    if (issue.kind === 'not-a-mapping') Object.assign(issue, { kind: 'invalid-yaml', cause: 'not-a-mapping' });
  }),
  renameKeys(USER_DATA_ISSUE, { kind: 'code' }),
  mapValues(USER_DATA_ISSUE, 'code', {
    'no-header': 'user-data-no-header',
    'indented-header': 'user-data-indented-header',
    'bad-interpreter': 'user-data-bad-interpreter',
    encoding: 'user-data-encoding',
    'double-base64': 'user-data-double-base64',
    'too-large': 'user-data-too-large',
    'bad-mime': 'user-data-bad-part',
    replaced: 'user-data-replaced',
    'invalid-yaml': 'user-data-invalid-yaml',
    'unknown-key': 'user-data-unknown-key',
    'wrong-type': 'user-data-wrong-type',
    'command-not-text': 'user-data-command-not-text',
  }),
  updateObjects(USER_DATA_ISSUE, (issue) => {
    if (issue.code === 'user-data-command-not-text') issue.found = YAML_TYPES_BY_LABEL.get(issue.found) ?? 'null';
  }),

  ...VERSION_2_KEY_RENAMES,
];

/**
 * Entry 0 converts version 1 to version 2, and so on. A field that is renamed, changes its meaning or becomes required
 * needs a new entry, and fixtures of the new version. So does an optional field whose absence is a known value.
 */
const MIGRATIONS: MigrationStep[][] = [VERSION_1_TO_2];

export const FORMAT_VERSION = MIGRATIONS.length + 1;

/** A table that the saving release did not have is unknown, not empty. A new table therefore needs no new version. */
const addMissingTables = updateObjects('network', (network) => {
  for (const name of Object.keys(createEmptyNetwork())) {
    if (!(name in network))
      network[name] = { items: {}, missingReason: createMissingFact(`the saved evidence has no table of ${name}`) };
  }
});

/** Converts `evidence` in place from format `version` to `FORMAT_VERSION`. */
export function migrateEvidence(evidence: JsonObject, version: number): void {
  for (const step of [...MIGRATIONS.slice(version - 1).flat(), addMissingTables]) step(evidence);
}
