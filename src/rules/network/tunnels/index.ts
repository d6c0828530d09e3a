import { NO_PREDICTION, type Prediction, type RuleContext } from '../../../engine/rule-context.ts';
import { predictPath } from '../index.ts';
import { predictThroughEndpoint } from './endpoint.ts';
import { predictThroughSystemsManager } from './systems-manager.ts';
import { predictInstanceState } from './tunnel.ts';

/** Predicts the path through the target's tunnel, or the direct path if it has none. */
export function predictByTunnelType(context: RuleContext): Prediction {
  const { instance, target } = context;
  if (!instance || !target.tunnelType) return predictPath(context);
  return (target.tunnelType === 'eice' ? predictThroughEndpoint : predictThroughSystemsManager)({
    ...context,
    instance,
  });
}

/** Checks only the instance state, since the path of a ProxyCommand is unknown. */
function predictThroughProxy(context: RuleContext, proxy: string): Prediction {
  const state = predictInstanceState(context, `not checked: the connection goes through ${proxy}`);
  return state.outcome === 'blocks' ? state : { ...state, outcome: 'none' };
}

/** Predicts the path that the connection actually takes: direct, through a tunnel or through a proxy. */
export function predictLive(context: RuleContext): Prediction {
  const { instanceId, proxy, tunnelType } = context.target;
  if (typeof instanceId !== 'string') return NO_PREDICTION;
  return proxy && !tunnelType ? predictThroughProxy(context, proxy) : predictByTunnelType(context);
}
