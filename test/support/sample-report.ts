import type { Report } from '../../src/model/report.ts';

export const FIX_COMMAND =
  'aws ec2 create-network-acl-entry --region eu-west-1 --network-acl-id acl-0c3 --egress --rule-number 90 --protocol tcp --port-range From=1024,To=65535 --cidr-block 203.0.113.7/32 --rule-action allow';

const CONTROL_SEQUENCES = '\x1b]0;title\x07\x1b[2J\x9b31m\u202e\r\nEND';

export function buildBlockedReport(): Report {
  return {
    schemaVersion: 1,
    assumptions: [],
    verdict: 'fail',
    summary: 'The network ACL drops the replies to 203.0.113.7.',
    targets: [
      {
        id: 'i-0abc123def4567890',
        name: 'web-1',
        verdict: 'fail',
        checks: { network: 'checked', login: 'not-checked', scripts: 'not-checked' },
        symptom: 'timeout',
        context: {
          region: { value: 'eu-west-1', origin: 'AWS_REGION' },
          profile: { value: 'dev', origin: '--profile' },
          user: { value: 'ubuntu', origin: "the image's default" },
          port: { value: '22', origin: 'the default' },
        },
        attempts: [
          { startMs: 0, stages: [{ stage: 'tcp', ms: 1000 }], outcome: { stage: 'tcp', kind: 'timeout', detail: '' } },
        ],
        path: [
          { layer: 'instance', title: 'Instance', status: 'pass', summary: 'running for 4 min' },
          { layer: 'address', title: 'Address', status: 'pass', summary: '198.51.100.24, Elastic IP on eni-07f' },
          { layer: 'route', title: 'Route', status: 'pass', summary: '0.0.0.0/0 → igw-0a1' },
          {
            layer: 'nacl',
            title: 'Network ACL',
            status: 'fail',
            summary: 'in: rule 100 allows · out: denied',
            tables: [
              { title: 'acl-0c3 inbound', rows: [{ cells: ['100', 'allow', 'tcp 22', '0.0.0.0/0'] }] },
              {
                title: 'acl-0c3 outbound',
                rows: [
                  { cells: ['100', 'allow', 'tcp 443', '0.0.0.0/0'] },
                  { cells: ['*', 'deny', 'all', '0.0.0.0/0'], deciding: true },
                ],
              },
            ],
          },
          { layer: 'security-group', title: 'Security group', status: 'pass', summary: 'sg-0b2 allows 22' },
          { layer: 'tcp', title: 'TCP', status: 'fail', summary: 'timed out, as the ACL predicts' },
          { layer: 'auth', title: 'Login', status: 'skipped', summary: 'not reached' },
        ],
      },
    ],
    findings: [
      {
        code: 'nacl-blocks-return',
        severity: 'error',
        layer: 'nacl',
        target: 'i-0abc123def4567890',
        resource: 'acl-0c3',
        message:
          'acl-0c3 has no outbound rule for TCP 1024-65535 to 203.0.113.7, so its final rule denies the replies.',
        fix: {
          summary: 'Allow TCP 1024-65535 out to 203.0.113.7/32.',
          commands: [FIX_COMMAND],
          terraform: 'resource "aws_network_acl_rule" "ssh_replies" {\n  egress = true\n}\n',
          verified: true,
          impact: 'The ACL also guards subnet-0d4.',
        },
      },
    ],
  };
}

/** Builds the blocked report with terminal control sequences in every string that is not an enum value. */
export function buildControlSequenceReport(): Report {
  const enumKeys = ['verdict', 'symptom', 'layer', 'status', 'severity', 'stage', 'kind'];
  const report = buildBlockedReport();
  report.findings[0]!.location = { file: 'network.tf', line: 41 };
  return JSON.parse(JSON.stringify(report), (key, value) =>
    typeof value === 'string' && !enumKeys.includes(key) ? CONTROL_SEQUENCES + value : value,
  );
}
