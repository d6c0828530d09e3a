import { defineRule } from '../../engine/rule.ts';
import { aclFindings } from './acl.ts';
import { addressFindings } from './address.ts';
import { gatewayFindings } from './gateway.ts';
import { missingFactFindings } from './hop.ts';
import { instanceStateFindings } from './instance-state.ts';
import { egressFindings } from './internet-egress.ts';
import { outboundFindings } from './outbound.ts';
import { peeringFindings } from './peering.ts';
import { routeFindings } from './route.ts';
import { securityGroupFindings } from './security-group.ts';
import { transitFindings } from './transit-findings.ts';
import { endpointFindings } from './tunnels/endpoint.ts';
import { predictLive } from './tunnels/index.ts';
import { systemsManagerFindings } from './tunnels/systems-manager.ts';

/** Evaluates the network path to an existing instance. Other rules that predict a path also create these findings. */
export const pathRule = defineRule({
  scope: 'path',
  modes: ['live', 'scan'],
  findings: [
    aclFindings,
    securityGroupFindings,
    missingFactFindings,
    peeringFindings,
    transitFindings,
    egressFindings,
    routeFindings,
    outboundFindings,
    gatewayFindings,
    instanceStateFindings,
    addressFindings,
    endpointFindings,
    systemsManagerFindings,
  ],
  evaluate: predictLive,
});
