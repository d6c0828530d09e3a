import { isMissing } from '../../../model/fact.ts';
import {
  listExpressionReferences,
  parseStaticReference,
  type Traversal,
} from '../../../parsers/hcl/eval/references.ts';
import type { Attribute, Block } from '../../../parsers/hcl/syntax/ast.ts';
import type { ModuleInstance, ResourceInstance } from '../configuration.ts';
import type { ModuleCall, TerraformModule } from '../module.ts';
import { getProviderBlockName, isProxyProviderBlock, parseProviderReference } from './providers.ts';
import { Reachability } from './reachability.ts';

/** A node of Terraform's dependency graph: a resource block, local, variable or output, or a module's start or end. */
interface GraphNode {
  isResource?: boolean;
  listDependencies(): GraphNode[];
}

function listAttributeReferences({ name, expression }: Attribute): Traversal[] {
  if (name !== 'depends_on' || expression.kind !== 'tuple') return listExpressionReferences(expression);
  return expression.items.flatMap((item) => {
    const reference = parseStaticReference(item);
    return reference ? [reference] : listExpressionReferences(item);
  });
}

function listBlockReferences({ body }: Block): Traversal[] {
  return [...body.attributes.values()]
    .flatMap(listAttributeReferences)
    .concat(body.blocks.flatMap(listBlockReferences));
}

/** The graph nodes of one module in the call tree. Like Terraform's graph, it does not distinguish instances. */
class ModuleGraph {
  private readonly module: TerraformModule | undefined;
  private readonly caller?: { parent: ModuleGraph; block: Block };
  private readonly nodes = new Map<string, GraphNode>();
  private readonly children = new Map<string, ModuleGraph>();

  constructor(module: TerraformModule | undefined, caller?: { parent: ModuleGraph; block: Block }) {
    this.module = module;
    this.caller = caller;
  }

  getChildGraph(name: string): ModuleGraph | undefined {
    const call: ModuleCall | undefined = this.module?.calls.get(name);
    if (!call) return undefined;
    const module = isMissing(call.module) ? undefined : call.module;
    return this.children.getOrInsertComputed(name, () => new ModuleGraph(module, { parent: this, block: call.block }));
  }

  getResourceNode(name: string): GraphNode | undefined {
    const block = this.module?.resources.get(name);
    if (!block) return undefined;
    const explicitProvider = parseProviderReference(block.body.attributes.get('provider')?.expression);
    const provider = explicitProvider ?? block.labels[0]?.split('_')[0] ?? '';
    const listDependencies = (): GraphNode[] => [
      ...this.resolveReferences(listBlockReferences(block)),
      ...this.listProviderNodes(provider),
    ];
    return this.getOrCreateNode(`resource ${name}`, listDependencies, true);
  }

  /**
   * Lists the nodes for provider `name`. A resource depends on everything that its provider configuration references.
   */
  private listProviderNodes(name: string): GraphNode[] {
    const { module, caller } = this;
    const providerBlock = module?.providers.find((block) => getProviderBlockName(block) === name);
    if (providerBlock && !(caller && isProxyProviderBlock(providerBlock))) {
      return [
        this.getOrCreateNode(`provider ${name}`, () => this.resolveReferences(listBlockReferences(providerBlock))),
      ];
    }
    if (module?.priorUnits) return [];
    const providersMap = caller?.block.body.attributes.get('providers')?.expression;
    const passedProvider =
      providersMap?.kind === 'object'
        ? providersMap.items.find(({ key }) => parseProviderReference(key) === name)
        : undefined;
    return caller?.parent.listProviderNodes(parseProviderReference(passedProvider?.value) ?? name) ?? [];
  }

  private getOrCreateNode(key: string, listDependencies: () => GraphNode[], isResource?: boolean): GraphNode {
    return this.nodes.getOrInsertComputed(key, () => ({
      isResource,
      listDependencies: () => [...listDependencies(), this.getStartNode()],
    }));
  }

  /** Returns the node on which everything in the module depends: the call's `count`, `for_each` and `depends_on`. */
  private getStartNode(): GraphNode {
    const listDependencies = (): GraphNode[] => {
      const { module, caller } = this;
      if (module?.priorUnits)
        return module.priorUnits.flatMap((name) => (caller?.parent ?? this).getChildGraph(name)?.getEndNode() ?? []);
      return caller
        ? [...this.resolveCallArguments(['count', 'for_each', 'depends_on']), caller.parent.getStartNode()]
        : [];
    };
    return this.nodes.getOrInsertComputed('start', () => ({ listDependencies }));
  }

  /** Returns the node for a reference to the whole module, which depends on everything in the module. */
  private getEndNode(): GraphNode {
    return this.getOrCreateNode('end', () => {
      const { module, caller } = this;
      return [
        ...this.resolveCallArguments([...(caller?.block.body.attributes.keys() ?? [])]),
        ...[...(module?.resources.keys() ?? [])].map((name) => this.getResourceNode(name)),
        ...[...(module?.calls.keys() ?? [])].map((name) => this.getChildGraph(name)?.getEndNode()),
      ].filter((node) => node !== undefined);
    });
  }

  private resolveCallArguments(names: string[]): GraphNode[] {
    const attributes = names.flatMap((name) => this.caller?.block.body.attributes.get(name) ?? []);
    return this.caller?.parent.resolveReferences(attributes.flatMap(listAttributeReferences)) ?? [];
  }

  private getOutputNode(name: string): GraphNode {
    const block = this.module?.outputs.get(name);
    return this.getOrCreateNode(`output ${name}`, () =>
      block ? this.resolveReferences(listBlockReferences(block)) : [],
    );
  }

  private resolveReferences(traversals: Traversal[]): GraphNode[] {
    return traversals.flatMap((traversal) => this.resolveReference(traversal) ?? []);
  }

  private resolveReference([root, name = '', next]: Traversal): GraphNode | undefined {
    switch (root) {
      case 'var':
        return this.getOrCreateNode(`var ${name}`, () => this.resolveCallArguments([name]));
      case 'local': {
        const attribute = this.module?.locals.get(name);
        return (
          attribute &&
          this.getOrCreateNode(`local ${name}`, () =>
            this.resolveReferences(listExpressionReferences(attribute.expression)),
          )
        );
      }
      case 'module':
        return next === undefined
          ? this.getChildGraph(name)?.getEndNode()
          : this.getChildGraph(name)?.getOutputNode(next);
      case 'data':
      case 'ephemeral':
        return this.getResourceNode(`${root}.${name}.${next}`);
      case 'resource':
        return this.getResourceNode(`${name}.${next}`);
      default:
        return this.getResourceNode(`${root}.${name}`);
    }
  }
}

export type BlockOrder = 'before' | 'after' | 'unordered';

export interface DependencyGraph {
  dependsOn(dependent: ResourceInstance, dependency: ResourceInstance): boolean;
  /** Returns when Terraform applies block `name` of the module at `callNames`, relative to `resource`. */
  getBlockOrder(callNames: string[], name: string, resource: ResourceInstance): BlockOrder;
}

/**
 * Creates the dependency graph of `root`. Like Terraform's, it orders blocks rather than instances, and follows every
 * reference in the source, whether or not it is evaluated.
 */
export function createDependencyGraph(root: TerraformModule): DependencyGraph {
  const rootGraph = new ModuleGraph(root);
  const reachability = new Reachability<GraphNode>(
    (node) => node.listDependencies(),
    (node) => node.isResource === true,
  );
  const findModuleGraph = ({ parent, call }: ModuleInstance): ModuleGraph | undefined =>
    parent ? findModuleGraph(parent)?.getChildGraph(call?.labels[0] ?? '') : rootGraph;
  const findResourceNode = ({ module, mode, type, name }: ResourceInstance): GraphNode | undefined =>
    findModuleGraph(module)?.getResourceNode(mode === 'managed' ? `${type}.${name}` : `${mode}.${type}.${name}`);
  const canReach = (from: GraphNode | undefined, to: GraphNode | undefined): boolean =>
    from !== undefined && to !== undefined && from !== to && reachability.canReach(from, to);
  return {
    dependsOn: (dependent, dependency) => canReach(findResourceNode(dependent), findResourceNode(dependency)),
    getBlockOrder: (callNames, name, resource) => {
      const blockNode = callNames
        .reduce<ModuleGraph | undefined>((graph, callName) => graph?.getChildGraph(callName), rootGraph)
        ?.getResourceNode(name);
      const resourceNode = findResourceNode(resource);
      if (canReach(blockNode, resourceNode)) return 'after';
      return canReach(resourceNode, blockNode) ? 'before' : 'unordered';
    },
  };
}
