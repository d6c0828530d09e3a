import { onTestFinished, vi } from 'vitest';
import { type ApplyOptions, applyAdditions } from '../../src/actions/fix/transaction.ts';
import { buildAccount, CALLER_IP, DEMO_IDS, REGION } from '../../src/cli/demo/account.ts';
import { type Ec2EndpointOptions, type RecordedEc2Call, startEc2Endpoint } from '../../src/cli/demo/ec2-endpoint.ts';
import { createTags, listSecurityGroupRules } from '../../src/cli/demo/ec2-rules.ts';
import type { AdditionChange } from '../../src/model/addition.ts';
import { createScratchDirectory } from './cli.ts';

process.env.AWS_EC2_METADATA_DISABLED = 'true';

export const CALLER_CIDR = `${CALLER_IP}/32`;
const TRAFFIC = { egress: false, ports: { from: 2222, to: 2222 } };
export const CHANGES = {
  rule: {
    kind: 'add-group-rule',
    securityGroupId: DEMO_IDS.securityGroup,
    ...TRAFFIC,
    peer: { kind: 'cidr', cidr: CALLER_CIDR },
  },
  acl: { kind: 'add-acl-rule', aclId: DEMO_IDS.acl, ...TRAFFIC, number: 90, cidr: CALLER_CIDR },
  route: {
    kind: 'add-route',
    routeTableId: DEMO_IDS.routeTable,
    cidr: CALLER_CIDR,
    target: { kind: 'internet-gateway', id: DEMO_IDS.gateway },
  },
} satisfies Record<string, AdditionChange>;
export const ALL_CHANGES: AdditionChange[] = Object.values(CHANGES);

export const UNATTENDED = { retryDelayMs: 1, confirm: async () => true };

export function isWrite({ action, params }: RecordedEc2Call): boolean {
  return !/^(Describe|Get)/.test(action) && !params.has('DryRun');
}

/** Makes `Date.now()` run `offsetMs` ahead until the test ends. */
export function setClockAhead(offsetMs: number): void {
  const spy = vi
    .spyOn(Date, 'now')
    .mockImplementation(() => Math.floor(performance.timeOrigin + performance.now()) + offsetMs);
  onTestFinished(() => spy.mockRestore());
}

/** Starts a writable account. Faults are injected by assigning to `hooks.intercept` and `hooks.afterCall`. */
export async function startWritableAccount() {
  const account = buildAccount();
  const hooks: Ec2EndpointOptions = { regions: { [REGION]: account } };
  const endpoint = await startEc2Endpoint(hooks);
  onTestFinished(() => endpoint.close());
  /** Each result has its own journal, as another machine does. */
  const createMachineEnv = () => ({ ...endpoint.env, HOME: createScratchDirectory() });
  const env = createMachineEnv();
  const readContents = () =>
    JSON.stringify([listSecurityGroupRules(account), account.NetworkAcls, account.RouteTables], null, 1);
  const apply = (changes: AdditionChange[], overrides: Partial<ApplyOptions> = {}) =>
    applyAdditions({
      additions: changes.map((change) => ({
        change,
        scope: { region: { value: REGION, origin: { kind: 'default' } } },
      })),
      target: 'web-1',
      user: 'alice',
      lifetime: 'renewed',
      retryDelayMs: 1,
      env,
      ...overrides,
    });
  const findRule = () => listSecurityGroupRules(account).find(({ FromPort }) => FromPort === 2222);
  const findAclEntry = () => account.NetworkAcls[0]!.Entries!.find(({ RuleNumber }) => RuleNumber === 90);
  const findRoute = () => account.RouteTables[0]!.Routes!.find((route) => route.DestinationCidrBlock === CALLER_CIDR);
  const countChanges = () => [findRule(), findAclEntry(), findRoute()].filter(Boolean).length;
  /** Returns a function that restores the present rules, routes and tags. */
  const saveAccount = () => {
    const { SecurityGroups, NetworkAcls, RouteTables } = account;
    const copy = structuredClone({ SecurityGroups, NetworkAcls, RouteTables });
    const Tags = findRule()?.Tags;
    return () => {
      Object.assign(account, structuredClone(copy));
      if (Tags) createTags(account, { Resources: [findRule()!.SecurityGroupRuleId!], Tags });
    };
  };
  const initialContents = readContents();
  return {
    account,
    hooks,
    endpoint,
    env,
    createMachineEnv,
    apply,
    saveAccount,
    readContents,
    initialContents,
    findRule,
    findAclEntry,
    findRoute,
    countChanges,
  };
}
