import { stripVTControlCharacters } from 'node:util';
import stringWidth from 'string-width';
import { describe, expect, it } from 'vitest';
import { renderText } from '../../../src/reporters/text.ts';
import { escapeUnprintable } from '../../../src/util/text.ts';
import { buildBlockedReport, buildControlSequenceReport, FIX_COMMAND } from '../../support/sample-report.ts';

const renderPlainText = (report = buildBlockedReport(), width = 80) => renderText(report, { color: false, width });
const renderVerboseText = (report = buildBlockedReport(), width = 80) =>
  renderText(report, { color: false, width, verbose: true });
const getLastLine = (text) => text.trimEnd().split('\n').at(-1);

describe('the text report', () => {
  it('prints the verdict, settings, path, finding, deciding rule, fix and next step, in that order', () => {
    const parts = [
      /^FAIL {2}The network ACL/,
      /port +22 +the default/,
      /✗ Network ACL/,
      /error nacl-blocks-return {2}acl-0c3/,
      /> \* +deny +all/,
      /Fix \(checked by simulation\)/,
      /Impact: The ACL also guards/,
      /Next: apply the fix.*sshwhy explain nacl-blocks-return\n$/,
    ];
    expect(renderPlainText()).toMatch(new RegExp(parts.map(({ source }) => source).join('[^]*')));
    expect(renderPlainText()).not.toContain('inbound');
  });

  it('wraps prose but never a command', () => {
    const overlongLines = renderPlainText(buildBlockedReport(), 50)
      .split('\n')
      .filter((line) => stringWidth(line) > 50);
    expect(overlongLines).toEqual([`    ${FIX_COMMAND}`]);
  });

  it('wraps nothing without a width', () => {
    const report = buildBlockedReport();
    expect(renderText(report, { color: false })).toContain(report.findings[0]!.message);
  });

  it('shows Terraform only for a finding with a location, or a fix with no command', () => {
    expect(renderPlainText()).not.toContain('aws_network_acl_rule');
    const reportWithLocation = buildBlockedReport();
    reportWithLocation.findings[0]!.location = { file: 'network.tf', line: 41 };
    expect(renderPlainText(reportWithLocation)).toMatch(/network\.tf:41.*aws_network_acl_rule.*or:.*aws ec2/s);
    const reportWithoutCommand = buildBlockedReport();
    reportWithoutCommand.findings[0]!.fix!.commands = [];
    expect(renderPlainText(reportWithoutCommand)).toContain('aws_network_acl_rule');
  });

  it('does not indent a heredoc, because the shell would not recognize its delimiter', () => {
    const report = buildBlockedReport();
    report.findings[0]!.fix!.commands = ['cat <<EOF\ntext\nEOF'];
    expect(renderPlainText(report)).toContain('\ncat <<EOF\ntext\nEOF\n');
  });

  it('labels a fix that was not simulated', () => {
    const report = buildBlockedReport();
    report.findings[0]!.fix!.verified = false;
    expect(renderPlainText(report)).toContain('Fix (not simulated)');
  });

  it('ends with the next step for each verdict', () => {
    const report = buildBlockedReport();
    const finding = { ...report.findings[0]!, fix: undefined };
    expect(getLastLine(renderPlainText({ ...report, findings: [finding, finding] }))).toContain('resolve the 2 errors');
    const undecided = { ...finding, severity: 'warning', undecided: true } as const;
    expect(getLastLine(renderPlainText({ ...report, verdict: 'unknown', findings: [undecided] }))).toContain(
      'provide the missing input',
    );
    expect(getLastLine(renderPlainText({ ...report, verdict: 'ok', findings: [] }))).toBe('Nothing to fix.');
  });

  it('lists the failing target first, and includes findings without a listed target', () => {
    const report = buildBlockedReport();
    report.targets.unshift({ ...report.targets[0]!, id: 'i-fine', name: undefined, verdict: 'ok' });
    report.findings.push({ ...report.findings[0]!, code: 'other-finding', target: 'module.other' });
    expect(renderVerboseText(report)).toMatch(
      /── web-1 \(i-0abc\w+\) {2}FAIL.*module\.other.*error other-finding.*── i-fine {2}OK/s,
    );
  });

  it('has the same text with and without color', () => {
    const colored = renderText(buildBlockedReport(), { color: true, width: 80 });
    expect(colored).toContain('\x1b[31m');
    expect(stripVTControlCharacters(colored)).toBe(renderPlainText());
  });

  it('escapes control characters in every field', () => {
    const singleTargetReport = buildControlSequenceReport();
    for (const report of [
      singleTargetReport,
      {
        ...singleTargetReport,
        targets: [...singleTargetReport.targets, { ...singleTargetReport.targets[0]!, id: '\x07' }],
      },
    ]) {
      const lines = renderVerboseText(report).split('\n');
      expect(lines.map(escapeUnprintable)).toEqual(lines);
      expect(lines.join()).toContain('\\x1b]0;title');
    }
  });
});

describe('the text report of many targets', () => {
  const renderFleet = (count: number) => {
    const report = buildBlockedReport();
    const ids = Array.from({ length: count }, (_, index) => `aws_instance.web[${index}]`);
    const targets = ids.map((id) => ({ ...report.targets[0]!, id, name: undefined }));
    return renderVerboseText({
      ...report,
      targets,
      findings: [{ ...report.findings[0]!, target: ids[0]!, otherTargets: ids.slice(1) }],
    });
  };

  it('lists the other targets by name when there are few', () => {
    expect(renderFleet(3)).toContain('Also: aws_instance.web[1] and aws_instance.web[2]');
  });

  it('counts the targets when there are many, so the output stays short', () => {
    expect(renderFleet(200)).toMatch(/── 199 targets {2}FAIL/);
    expect(renderFleet(200).split('\n').length).toBeLessThan(renderFleet(3).split('\n').length + 5);
  });
});

it.each([80, 0])('aligns the origins when a key path is long, at width %d', (width) => {
  const report = buildBlockedReport();
  report.targets[0]!.context = {
    port: { value: '22', origin: 'ORIGIN' },
    key: { value: '/home/somebody/projects/infrastructure/keys/deploy.pem', origin: 'ORIGIN' },
  };
  const columns = renderVerboseText(report, width)
    .split('\n')
    .map((line) => line.indexOf('ORIGIN'))
    .filter((column) => column >= 0);
  expect(columns).toEqual([12, 12]);
});
