import {
  buildAccount,
  createRoute,
  createTcpPermission,
  DEMO_IDS,
  type DemoAccount,
  type DemoAccountOptions,
} from '../../src/cli/demo/account.ts';
import {
  addPeeredRunnerVpc,
  addRunnerVpc,
  PEERING_ID,
  RUNNER_CIDR,
  RUNNER_IDS,
  WEB_CIDR,
} from '../../src/cli/demo/two-vpcs.ts';

const PRIVATE_INSTANCE_OPTIONS = { publicIp: null, ingress: [createTcpPermission(22, RUNNER_CIDR)] };

export function buildPeeredAccount(options: DemoAccountOptions = {}): DemoAccount {
  const routes = [createRoute(RUNNER_CIDR, { VpcPeeringConnectionId: PEERING_ID })];
  return addPeeredRunnerVpc(buildAccount({ ...PRIVATE_INSTANCE_OPTIONS, routes, ...options }));
}

/** Builds two VPCs connected by a transit gateway, whose attachment to the target's VPC has a dedicated subnet. */
export function buildTransitGatewayAccount(): DemoAccount {
  const TransitGatewayId = 'tgw-1';
  const TransitGatewayRouteTableId = 'tgw-rtb-1';
  const webAccount = buildAccount({
    ...PRIVATE_INSTANCE_OPTIONS,
    routes: [createRoute(RUNNER_CIDR, { TransitGatewayId })],
  });
  webAccount.Subnets.push({ ...webAccount.Subnets[0], SubnetId: 'subnet-transit', CidrBlock: '10.0.255.0/28' });
  webAccount.NetworkAcls[0]!.Associations!.push({ SubnetId: 'subnet-transit' });
  const attachments = [
    { TransitGatewayAttachmentId: 'tgw-attach-web', vpc: DEMO_IDS.vpc, subnet: 'subnet-transit', cidr: WEB_CIDR },
    { TransitGatewayAttachmentId: 'tgw-attach-ci', vpc: RUNNER_IDS.vpc, subnet: RUNNER_IDS.subnet, cidr: RUNNER_CIDR },
  ];
  const commonFields = { TransitGatewayId, State: 'available' } as const;
  return {
    ...addRunnerVpc(webAccount, [createRoute(WEB_CIDR, { TransitGatewayId })]),
    TransitGateways: [{ ...commonFields, Options: {} }],
    TransitGatewayRouteTables: [{ ...commonFields, TransitGatewayRouteTableId }],
    TransitGatewayAttachments: attachments.map(({ TransitGatewayAttachmentId, vpc }) => ({
      ...commonFields,
      TransitGatewayAttachmentId,
      ResourceType: 'vpc',
      ResourceId: vpc,
      Association: { State: 'associated', TransitGatewayRouteTableId },
    })),
    TransitGatewayVpcAttachments: attachments.map(({ TransitGatewayAttachmentId, vpc, subnet }) => ({
      ...commonFields,
      TransitGatewayAttachmentId,
      VpcId: vpc,
      SubnetIds: [subnet],
    })),
    TransitGatewayRoutes: {
      [TransitGatewayRouteTableId]: attachments.map(({ TransitGatewayAttachmentId, cidr }) => ({
        DestinationCidrBlock: cidr,
        State: 'active',
        Type: 'propagated',
        TransitGatewayAttachments: [{ TransitGatewayAttachmentId }],
      })),
    },
  };
}
