import { expect, test } from 'vitest';
import type { RawFinding } from '../../../src/engine/finding.ts';
import { evaluateEvidence } from '../../../src/engine/index.ts';
import { defineRule, type Rule, type RuleMode } from '../../../src/engine/rule.ts';
import { createRuleContext } from '../../../src/engine/rule-context.ts';
import { runRules } from '../../../src/engine/runner.ts';
import { RULES } from '../../../src/rules/index.ts';
import { buildHealthyEvidence } from '../../support/evidence.ts';

const { network, targets, collectedAt } = buildHealthyEvidence();
const context = createRuleContext(network, targets[0]!, collectedAt);

function createNote(code: string): RawFinding {
  return { code, layer: 'tcp', severity: 'note', summary: code, message: code };
}

function createRule(scope: 'target' | 'instance', code: string, modes?: RuleMode[]): Rule {
  return defineRule({ scope, modes, findings: [], evaluate: () => ({ findings: [createNote(code)], steps: [] }) });
}

function listCodes(rules: Rule[], mode: RuleMode, isFirstOfInstance?: boolean) {
  return runRules(rules, mode, context, isFirstOfInstance).findings.map(({ code }) => code);
}

test('the engine runs only the rules that it is given', () => {
  const evidence = buildHealthyEvidence(({ securityGroups }) => (securityGroups.items['sg-1']!.ingress = []));
  expect(evaluateEvidence(RULES, evidence).verdict).toBe('fail');
  expect(evaluateEvidence([], evidence).findings).toEqual([]);
});

test('instance rules follow target rules, for the first connection only', () => {
  const rules = [createRule('instance', 'second'), createRule('target', 'first')];
  expect(listCodes(rules, 'live')).toEqual(['first', 'second']);
  expect(listCodes(rules, 'live', false)).toEqual(['first']);
});

test('a scan runs only the rules that list its mode', () => {
  const rules = [createRule('instance', 'default-modes'), createRule('instance', 'scan-only', ['scan'])];
  expect(listCodes(rules, 'scan')).toEqual(['scan-only']);
  expect(listCodes(rules, 'live')).toEqual(['default-modes']);
});

test('postprocess receives the findings of its whole scope, and none of a later scope', () => {
  const postprocess = (rawFindings: RawFinding[]) => rawFindings.map(({ code }) => createNote(`rewritten-${code}`));
  const rules = [
    defineRule({ scope: 'target', findings: [], postprocess }),
    createRule('target', 'target'),
    createRule('instance', 'instance'),
  ];
  expect(listCodes(rules, 'live')).toEqual(['rewritten-target', 'instance']);
});

test.each<RuleMode>(['live', 'preflight', 'scan'])('the registry has one path rule for the mode %s', (mode) => {
  expect(RULES.filter(({ scope, modes }) => scope === 'path' && modes?.includes(mode))).toHaveLength(1);
});
