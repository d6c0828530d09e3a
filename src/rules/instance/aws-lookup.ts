import { defineFinding, defineFindings, type RawFinding } from '../../engine/finding.ts';
import { defineRule } from '../../engine/rule.ts';
import type { RuleContext, RuleResult } from '../../engine/rule-context.ts';
import { describeSource } from '../../model/evidence.ts';
import { getKnownValue, isMissing } from '../../model/fact.ts';
import { formatOrigin } from '../../model/setting-origin.ts';

const findings = defineFindings({
  'instance-in-other-region': defineFinding<{
    instance: string;
    region: string;
    requestedRegion: string;
    origin: string;
  }>({
    layer: 'aws',
    severity: 'note',
    formatSummary: ({ instance, region }) => `${instance} is in ${region}.`,
    formatMessage: ({ instance, region, requestedRegion, origin }) =>
      `${instance} is in ${region}, not in ${requestedRegion} (from ${origin}). --region ${region} skips the search.`,
  }),
  'instance-not-identified': defineFinding<{ host: string; reason: string }>({
    layer: 'aws',
    severity: 'note',
    formatSummary: ({ host }) => `${host} was not looked up in AWS.`,
    formatMessage: ({ host, reason }) => `The AWS checks were skipped for ${host}, because ${reason}.`,
  }),
  'source-elsewhere': defineFinding<{ source: string }>({
    layer: 'aws',
    severity: 'note',
    formatSummary: ({ source }) => `No connection was attempted, since this machine is not ${source}.`,
    formatMessage: ({ source }) =>
      `No connection was attempted: a result from this machine would not apply to ${source}. To test the connection, run sshwhy there, or use -J ${source} instead of --source.`,
  }),
  'nothing-to-judge': defineFinding<{ host: string; reason: string }>({
    layer: 'aws',
    severity: 'undecided',
    formatSummary: ({ host }) => `There is no AWS configuration to check for ${host}.`,
    formatMessage: ({ host, reason }) =>
      `No connection to ${host} was attempted, and its AWS configuration is unknown because ${reason}.`,
  }),
});

function checkInstanceLookup({ target }: RuleContext): RawFinding[] {
  const { id: host, instanceId, scope, probe } = target;
  if (typeof instanceId === 'string') {
    if (!scope?.requestedRegion) return [];
    const { value: requestedRegion, origin } = scope.requestedRegion;
    const args = { instance: instanceId, region: scope.region.value, requestedRegion, origin: formatOrigin(origin) };
    return [findings.create('instance-in-other-region', args, { resource: instanceId })];
  }
  if (isMissing(instanceId) && instanceId.pending) return [];
  const reason = instanceId?.missing ?? 'no instance in this account has that name or address';
  return [findings.create(probe ? 'instance-not-identified' : 'nothing-to-judge', { host, reason })];
}

function checkRemoteSource({ target }: RuleContext): RawFinding[] {
  const source = getKnownValue(target.source);
  return target.isSourceRemote && source
    ? [findings.create('source-elsewhere', { source: describeSource(source.value) })]
    : [];
}

/** Reports a target that is in another region or was not found in AWS, and a source that is not this machine. */
function checkAwsLookup(context: RuleContext): RuleResult {
  return { findings: [...checkInstanceLookup(context), ...checkRemoteSource(context)], steps: [] };
}

export const awsLookupRule = defineRule({
  scope: 'target',
  modes: ['live'],
  findings: [findings],
  evaluate: checkAwsLookup,
});
