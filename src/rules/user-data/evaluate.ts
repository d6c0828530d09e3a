import { defineFinding, defineFindings, getStepStatus, type RawFinding } from '../../engine/finding.ts';
import { findAlternateUserDataAgent } from '../../engine/login/accounts.ts';
import type { RuleContext } from '../../engine/rule-context.ts';
import { SSH_PORT } from '../../model/defaults.ts';
import type { Target } from '../../model/evidence.ts';
import { createMissingFact, type Fact } from '../../model/fact.ts';
import type { Image, Instance } from '../../model/instance.ts';
import { createEmptyNetwork, type SourceLocation } from '../../model/network.ts';
import type { Step } from '../../model/report.ts';
import type { PartKind, UserData } from '../../model/user-data.ts';
import type { UserDataCommands } from '../../model/user-data-commands.ts';
import { checkUserDataCommands } from './commands.ts';
import { checkUserDataFormat } from './format.ts';
import { checkUserDataLogins } from './logins.ts';
import { listRemoteCodeAssumptions } from './remote-code.ts';

const NO_CONNECTION = createMissingFact('no connection is configured');
const NO_INSTANCE = createMissingFact('only the user data was given');

export const PART_NAMES: Record<PartKind, string> = {
  'cloud-config': 'cloud-config',
  script: 'script',
  boothook: 'boothook',
  include: 'include',
  other: 'other part',
};

export const unreadUserDataFindings = defineFindings({
  'user-data-unread': defineFinding<{ reason: string; isEntire?: boolean }>({
    layer: 'user-data',
    severity: 'note',
    metadata: { isSkippedCheck: true },
    formatSummary: ({ isEntire }) => `${isEntire ? 'The' : 'Part of the'} user data could not be analyzed.`,
    formatMessage: ({ reason, isEntire }) => `Cannot analyze ${isEntire ? '' : 'part of '}the user data: ${reason}.`,
  }),
});

/** The findings for one user data document, grouped by check. */
export interface UserDataResult {
  format: RawFinding[];
  logins: RawFinding[];
  commands: RawFinding[];
  /** The findings of all checks, each with a location. */
  allFindings: RawFinding[];
}

/** Creates an instance of which only `image` and `userData` are known. */
export function createPlaceholderInstance(id: string, image: Fact<Image>, userData: UserData): Instance {
  const missingFacts = { state: NO_INSTANCE, metadataEndpoint: NO_INSTANCE, status: NO_INSTANCE };
  return { id, image, userData, interfaceIds: [], keyName: NO_INSTANCE, keyPair: NO_INSTANCE, ...missingFacts };
}

/** Creates a preflight context for `instance` with no network and no provisioner. */
function createStandaloneContext(instance: Instance, location: SourceLocation): RuleContext {
  const target: Target = {
    id: instance.id,
    instanceId: instance.id,
    scope: null,
    host: null,
    destination: null,
    port: { value: SSH_PORT, origin: { kind: 'default' } },
    source: NO_CONNECTION,
    user: null,
    localUser: '',
    keys: NO_CONNECTION,
    probe: null,
    connection: { location, role: 'described', when: 'create' },
  };
  const iac = { declarations: {}, isPreflight: true } as const;
  return { network: createEmptyNetwork(), target, instance, now: 0, iac };
}

/**
 * Checks whether cloud-init runs `userData` on `instance`, who can log in, and whether the commands work.
 * The default `evaluateCommands` has no network, and so does not check downloads.
 */
export function evaluateUserData(
  userData: UserData,
  instance: Instance,
  evaluateCommands = (commands: UserDataCommands): RawFinding[] =>
    checkUserDataCommands(commands, createStandaloneContext(instance, userData.location)),
): UserDataResult {
  if (findAlternateUserDataAgent(userData, instance)) {
    const issues = userData.issues.filter(({ code }) => code === 'user-data-too-large');
    const format = checkUserDataFormat({ issues }, instance.image);
    return { format, logins: [], commands: [], allFindings: format };
  }
  const format = checkUserDataFormat(userData, instance.image);
  const logins = userData.logins ? checkUserDataLogins(userData.logins, instance) : [];
  const commands = userData.commands ? evaluateCommands(userData.commands) : [];
  const { unreadReason: reason, unreadInput } = userData;
  const unreadNotes = reason
    ? [
        unreadUserDataFindings.create(
          'user-data-unread',
          { reason },
          { missingFact: createMissingFact(reason, unreadInput) },
        ),
      ]
    : [];
  const assumptions = listRemoteCodeAssumptions(userData.commands?.downloads ?? [], 'user-data');
  const allFindings = [...format, ...logins, ...commands, ...unreadNotes, ...assumptions].map((finding) => ({
    ...finding,
    location: finding.location ?? userData.location,
  }));
  return { format, logins, commands, allFindings };
}

export function getUserDataStepStatus(rawFindings: RawFinding[]): Step['status'] {
  return getStepStatus(rawFindings) ?? 'pass';
}
