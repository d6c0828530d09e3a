import { createMissingFact, type Fact, getKnownValue, isMissing } from '../../../model/fact.ts';
import type { UserData, UserDataEvidence } from '../../../model/user-data.ts';
import type { Block } from '../../../parsers/hcl/syntax/ast.ts';
import { getValueIdentity } from '../../../parsers/hcl/values/operations.ts';
import { findPossiblyZeroCount } from '../aws/arguments.ts';
import { INSTANCE_RESOURCE_TYPES } from '../aws/resource-types.ts';
import { type Configuration, listResourcesByTypes, type ResourceInstance } from '../configuration.ts';
import { hasResourceBlock, type TerraformModule } from '../module.ts';
import type { ParsedPlan } from '../plan/json.ts';
import { findValueOrigin } from '../text/index.ts';
import { findOriginExpression } from '../text/origin.ts';
import {
  findUserDataArgument,
  resolveUserDataDelivery,
  type UserDataDelivery,
  type UserDataPayload,
} from './delivery.ts';
import {
  deduplicateTextIssues,
  findDeliveryIssues,
  findProvisionerTemplateIssues,
  findUserDataEditIssues,
} from './issues.ts';

const TEMPLATE_TYPES = ['aws_launch_template', 'aws_launch_configuration'];

interface UserDataResult extends UserDataDelivery {
  userData: Fact<UserData>;
}

export type UserDataAnalyzer = (payload: UserDataPayload, isUnrendered: boolean) => UserData;

function setsUserData(block: Block): boolean {
  if (block.type !== 'resource' || ![...INSTANCE_RESOURCE_TYPES, ...TEMPLATE_TYPES].includes(block.labels[0] ?? ''))
    return false;
  return block.body.attributes.has('user_data') || block.body.attributes.has('user_data_base64');
}

/**
 * Loads the user data parsers if a block in `root` sets user data. They must be loaded in advance, because evaluation
 * is synchronous.
 */
export async function loadUserDataAnalyzer(root: TerraformModule): Promise<UserDataAnalyzer | undefined> {
  if (!hasResourceBlock(root, setsUserData)) return undefined;
  const [{ analyzeUserData }, { loadShellParser }] = await Promise.all([
    import('../../../parsers/cloud-init/index.ts'),
    import('../../../parsers/shell/index.ts'),
  ]);
  await loadShellParser();
  return ({ content, isCompressed }, isUnrendered) => analyzeUserData(content, { isCompressed, isUnrendered });
}

/** Collects the user data of one evaluation of a configuration. Instances with the same text share one analysis. */
export class UserDataCollector {
  private readonly configuration: Configuration;
  private readonly analyze?: UserDataAnalyzer;
  private readonly resultsByExpression = new Map<object, Map<string, UserDataResult>>();
  private readonly resultsByResource = new Map<ResourceInstance, UserDataResult>();

  constructor(configuration: Configuration, analyze: UserDataAnalyzer | undefined) {
    this.analyze = analyze;
    this.configuration = configuration;
  }

  /** Returns the user data of an instance or launch template, or `null` if `resource` sets none. */
  readUserData(resource: ResourceInstance): Fact<UserData> | null {
    const argument = findUserDataArgument(resource);
    return argument
      ? this.resultsByResource.getOrInsertComputed(resource, () => this.analyzeArgument(resource, argument)).userData
      : null;
  }

  /**
   * Collects the issues and unused launch templates. Call it after reading all instances: a template that is unread by
   * then counts as unused.
   */
  collectEvidence(plan: ParsedPlan | undefined): UserDataEvidence {
    const unusedTemplates = listResourcesByTypes(this.configuration, TEMPLATE_TYPES).filter(
      (template) => !this.resultsByResource.has(template),
    );
    const templates = unusedTemplates.flatMap((resource) => {
      const userData = getKnownValue(this.readUserData(resource));
      return userData && !findPossiblyZeroCount(resource) ? [{ resource: resource.address, userData }] : [];
    });
    const priorRecords = new Map(plan?.prior.map((record) => [record.address, record]));
    const issues = [...this.resultsByResource].flatMap(([resource, result]) =>
      findPossiblyZeroCount(resource)
        ? []
        : [
            ...findDeliveryIssues(resource, result),
            ...(plan ? findUserDataEditIssues(resource, result, plan, priorRecords) : []),
          ],
    );
    return {
      templates,
      issues: deduplicateTextIssues([...issues, ...findProvisionerTemplateIssues(this.configuration, plan)]),
    };
  }

  private analyzeArgument(resource: ResourceInstance, argument: string): UserDataResult {
    const scopedExpression = resource.getScopedExpression?.(argument);
    const resultsByValue = this.resultsByExpression.getOrInsertComputed(
      scopedExpression ? findOriginExpression(scopedExpression).expression : resource,
      () => new Map<string, UserDataResult>(),
    );
    return resultsByValue.getOrInsertComputed(
      `${resource.type} ${argument} ${getValueIdentity(resource.get(argument))}`,
      () => {
        const delivery = resolveUserDataDelivery(resource, argument);
        const { payload } = delivery;
        const isUnrendered = /^file(base64)?$/.test(findValueOrigin(resource, argument)?.kind ?? '');
        return {
          ...delivery,
          userData: isMissing(payload)
            ? payload
            : (this.analyze?.(payload, isUnrendered) ?? createMissingFact('it was not read')),
        };
      },
    );
  }
}
