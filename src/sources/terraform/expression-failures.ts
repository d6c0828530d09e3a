import type { ExpressionFailure } from '../../model/evaluation.ts';
import type { ProvisionerConnection } from '../../model/iac.ts';
import { convertArgument, type EvaluationFailure } from '../../parsers/hcl/eval/failures.ts';
import { listExpressionReferences } from '../../parsers/hcl/eval/references.ts';
import { lookUpBinding } from '../../parsers/hcl/eval/scope.ts';
import type { Attribute } from '../../parsers/hcl/syntax/ast.ts';
import {
  createTypeMismatchError,
  toBoolValue,
  toNumberValue,
  toStringValue,
} from '../../parsers/hcl/values/operations.ts';
import {
  getCollectionItems,
  isObjectValue,
  MissingFileError,
  TemplateError,
  Unknown,
  type Value,
} from '../../parsers/hcl/values/value.ts';
import { deduplicateBy } from '../../util/collections.ts';
import type { BlockView, Configuration } from './configuration.ts';
import { type ConnectionSettings, listProvisionerConnections } from './connection-settings.ts';
import { findConnectionDowngradeReason } from './connections/timing.ts';
import { EvaluatedBlock } from './eval/block.ts';
import { EvaluatedModule } from './eval/module-instance.ts';
import type { TerraformPlan } from './plan/index.ts';
import { mayBeCreatedByApply } from './provisioners/local-files.ts';

interface FailureContext {
  configuration: Configuration;
  dir: string;
  plan?: TerraformPlan;
  requireSsh: boolean;
  /** The apply is expected to run on this machine, so a file that is missing here is missing then. */
  isAppliedLocally: boolean;
  /** A template's own finding is reported, which is more precise than the error of the argument that renders it. */
  hasTemplateIssue: boolean;
}

interface ProvisionerUse {
  settings: ConnectionSettings;
  downgradeReason: ProvisionerConnection['downgradeReason'];
}

/** Arguments that name objects or keywords. Terraform does not evaluate them. */
const STATIC_ARGUMENTS = new Set([
  'provider',
  'providers',
  'depends_on',
  'ignore_changes',
  'replace_triggered_by',
  'when',
  'on_failure',
]);
/** Matches a path that cannot be the contents of a file, so that it is safe to print. */
const PRINTABLE_PATH = /^[~\p{L}\p{N}_./\\:@ -]{1,200}$/u;

function requireStrings(members: Iterable<Value> | undefined, expectedType: string, value: Value): void {
  if (!members) throw createTypeMismatchError(expectedType, value);
  for (const member of members) if (member !== null) toStringValue(member);
}

function requireStringList(value: Value): void {
  requireStrings(getCollectionItems(value), 'a list of strings', value);
}

function requireStringMap(value: Value): void {
  const members = isObjectValue(value) ? [...value.keys()].map((key) => value.get(key) ?? null) : undefined;
  requireStrings(members, 'a map of strings', value);
}

/** The type checks of the arguments of `connection` and the built-in provisioners. Any other argument is a string. */
const TYPE_CHECKS = new Map<string, (value: Value) => unknown>([
  ['inline', requireStringList],
  ['scripts', requireStringList],
  ['interpreter', requireStringList],
  ['environment', requireStringMap],
  ['port', toNumberValue],
  ['bastion_port', toNumberValue],
  ['proxy_port', toNumberValue],
  ['agent', toBoolValue],
]);

/** Evaluates the argument `name` of `block` and checks its type, which records any error. */
function checkArgument(block: BlockView, name: string): void {
  const [value, attribute, scope] = [block.get(name), block.getSyntax(name), block.getScopedExpression?.(name)?.scope];
  if (!attribute || !scope || value === null || value instanceof Unknown) return;
  convertArgument(attribute, scope, value, TYPE_CHECKS.get(name) ?? toStringValue);
}

/**
 * Evaluates every argument of every built-in provisioner and its connection, including those that no check reads.
 * Returns the first provisioner of each resource instance that uses each argument.
 */
function evaluateProvisioners(context: FailureContext): Map<string, Map<Attribute, ProvisionerUse>> {
  const usesByAddress = new Map<string, Map<Attribute, ProvisionerUse>>();
  for (const settings of listProvisionerConnections(context.configuration, 'file', 'remote-exec', 'local-exec')) {
    const uses = usesByAddress.getOrInsert(settings.resource.address, new Map());
    // `on_failure` does not apply to an evaluation error.
    const downgradeReason = findConnectionDowngradeReason(context, { ...settings, onFailure: 'fail' });
    if (downgradeReason?.kind === 'not-required') continue;
    for (const block of [settings.provisioner, ...settings.blocks]) {
      for (const name of block instanceof EvaluatedBlock ? block.block.body.attributes.keys() : []) {
        const attribute = block.getSyntax(name);
        const isOverridden = block !== settings.provisioner && settings.getSyntax(name) !== attribute;
        if (!attribute || isOverridden || uses.has(attribute) || STATIC_ARGUMENTS.has(name) || name === 'connection')
          continue;
        uses.set(attribute, { settings, downgradeReason });
        checkArgument(block, name);
      }
    }
  }
  return usesByAddress;
}

/** Lists the references of the subexpression that fails, without its loop variables. */
function listFailureReferences({ error, attribute }: EvaluationFailure): string[] {
  const roots = new Set(listExpressionReferences(attribute.expression).map(([root]) => root));
  const traversals = listExpressionReferences(error.expression ?? attribute.expression);
  return [...new Set(traversals.filter(([root]) => roots.has(root)).map((traversal) => traversal.join('.')))];
}

function describeMissingFile(
  context: FailureContext,
  { path }: MissingFileError,
  { scope }: EvaluationFailure,
  settings: ConnectionSettings | undefined,
): NonNullable<ExpressionFailure['missingFile']> {
  const isPrintable = PRINTABLE_PATH.test(path) && !scope.run.secrets.containsSecret(path);
  const otherMachine = context.isAppliedLocally ? undefined : 'other-machine';
  return {
    path: isPrintable ? path : undefined,
    uncertainty: mayBeCreatedByApply(context, settings, path) ? 'created-by-apply' : otherMachine,
  };
}

function toExpressionFailure(
  context: FailureContext,
  failure: EvaluationFailure,
  use: ProvisionerUse | undefined,
): ExpressionFailure | undefined {
  const { error, attribute, scope } = failure;
  // A plan proves that everything but its provisioners was evaluated. An uncertain block may have no instances.
  if (!use && (context.plan || scope.owner?.uncertainty || STATIC_ARGUMENTS.has(attribute.name))) return undefined;
  const references = listFailureReferences(failure);
  const bareName = references.find((name) => !name.includes('.') && lookUpBinding(scope, name) === undefined);
  if (context.hasTemplateIssue && (bareName || error instanceof TemplateError)) return undefined;
  const missingFile =
    error instanceof MissingFileError ? describeMissingFile(context, error, failure, use?.settings) : undefined;
  // Validation reads a constant path before the apply starts; a provisioner reads any other path when it runs.
  const isConstantPath = references.every((reference) => reference.startsWith('path.'));
  if (use && missingFile?.uncertainty === 'created-by-apply' && !isConstantPath) return undefined;
  const existenceUncertainty = use?.downgradeReason?.kind === 'may-not-exist' ? use.downgradeReason.reason : undefined;
  return {
    argument: attribute.name,
    owner: scope.owner?.address,
    location: attribute.location,
    reason: bareName ? `${bareName} is neither a quoted string nor a complete reference` : error.message,
    references,
    provisioner: use && { when: use.settings.when, existenceUncertainty },
    missingFile,
  };
}

/**
 * Lists the errors in the provisioners and in every argument that has been evaluated so far, so call it last. An error
 * that several instances of a block share is listed once, and so is each missing file.
 */
export function collectExpressionFailures(context: FailureContext): ExpressionFailure[] {
  const { root } = context.configuration;
  if (!(root instanceof EvaluatedModule)) return [];
  const { failures } = root.context.run.failureTracker;
  const usesByAddress = evaluateProvisioners(context);
  const failuresByKey = new Map<string, ExpressionFailure>();
  for (const failure of [...failures]) {
    const { attribute, scope, error } = failure;
    const key = JSON.stringify([
      attribute.location,
      attribute.name,
      error.message,
      error instanceof MissingFileError && error.path,
    ]);
    if (failuresByKey.has(key)) continue;
    const use = usesByAddress.get(scope.owner?.address ?? '')?.get(attribute);
    const expressionFailure = toExpressionFailure(context, failure, use);
    if (expressionFailure) failuresByKey.set(key, expressionFailure);
  }
  return deduplicateBy([...failuresByKey.values()], (failure) => {
    const { missingFile, provisioner } = failure;
    return JSON.stringify(missingFile?.path ? [missingFile, provisioner?.existenceUncertainty] : failure);
  });
}
