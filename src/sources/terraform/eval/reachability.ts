interface Visit<Node> {
  node: Node;
  order: number;
  lowLink: number;
  pending: Node[];
  /** A bit mask of the target nodes reachable from `node`. */
  reachableMask: bigint;
  isDone: boolean;
}

/**
 * Answers reachability queries on a directed graph, visiting each node once across all queries. Uses Tarjan's strongly
 * connected components algorithm to handle cycles, with an explicit stack for long chains.
 */
export class Reachability<Node> {
  private readonly visits = new Map<Node, Visit<Node>>();
  private readonly bits = new Map<Node, bigint>();
  private readonly listSuccessors: (node: Node) => Node[];
  private readonly isTarget: (node: Node) => boolean;

  /** Only nodes that satisfy `isTarget` can be the destination of a query. */
  constructor(edgesOf: (node: Node) => Node[], isTarget: (node: Node) => boolean) {
    this.listSuccessors = edgesOf;
    this.isTarget = isTarget;
  }

  canReach(from: Node, to: Node): boolean {
    const { reachableMask } = this.visits.get(from) ?? this.traverseGraph(from);
    const bit = this.bits.get(to);
    return bit !== undefined && (reachableMask & bit) !== 0n;
  }

  private traverseGraph(start: Node): Visit<Node> {
    const path: Visit<Node>[] = [];
    const componentStack: Visit<Node>[] = [];
    const startVisit = (node: Node): Visit<Node> => {
      const order = this.visits.size;
      const reachableMask = this.isTarget(node) ? 1n << BigInt(this.bits.size) : 0n;
      if (reachableMask) this.bits.set(node, reachableMask);
      const visit = { node, order, lowLink: order, pending: this.listSuccessors(node), reachableMask, isDone: false };
      this.visits.set(node, visit);
      path.push(visit);
      componentStack.push(visit);
      return visit;
    };
    const startNodeVisit = startVisit(start);
    for (let visit = path.at(-1); visit; visit = path.at(-1)) {
      const successor = visit.pending.at(-1);
      if (successor === undefined) {
        path.pop();
        if (visit.lowLink !== visit.order) continue;
        for (const member of componentStack.splice(componentStack.lastIndexOf(visit))) {
          member.reachableMask = visit.reachableMask;
          member.isDone = true;
        }
        continue;
      }
      const successorVisit = this.visits.get(successor);
      if (!successorVisit) {
        startVisit(successor);
        continue;
      }
      visit.pending.pop();
      visit.reachableMask |= successorVisit.reachableMask;
      if (!successorVisit.isDone) visit.lowLink = Math.min(visit.lowLink, successorVisit.lowLink);
    }
    return startNodeVisit;
  }
}
