import { expect, test } from 'vitest';
import { buildAccount, createRoute, DEMO_IDS, REGION } from '../../../../src/cli/demo/account.ts';
import { buildIsolatedEnv } from '../../../support/cli.ts';
import { startFakeAws } from '../../../support/fake-aws.ts';
import {
  buildInstance,
  buildProvisioner,
  buildSetupResource,
  runPreflight,
  summarizeReport,
} from '../../../support/preflight.ts';

const EXISTING_VPC_CIDR = '10.0.0.0/16';
const SETUP = buildSetupResource(buildProvisioner('aws_instance.web.private_ip'));
const buildReturnRoute = (target: string) => `resource "aws_route" "back" {
  route_table_id         = aws_route_table.front.id
  destination_cidr_block = "${EXISTING_VPC_CIDR}"
  ${target}
}
`;

/** Runs preflight for a new VPC, with Terraform running on an existing instance in `account` by default. */
async function runWithAccount(account, configuration: string, source: string = DEMO_IDS.instance) {
  const { env } = await startFakeAws({ regions: { [REGION]: account } });
  const variables = [{ kind: 'var' as const, text: `admitted=${EXISTING_VPC_CIDR}` }];
  return runPreflight(buildInstance('web') + configuration, {
    env: buildIsolatedEnv(env),
    offline: false,
    source,
    variables,
  });
}

const buildPeering = (
  isAutoAccepted: boolean,
) => `${buildReturnRoute('vpc_peering_connection_id = aws_vpc_peering_connection.p.id')}
resource "aws_vpc_peering_connection" "p" {
  vpc_id      = aws_vpc.main.id
  peer_vpc_id = "${DEMO_IDS.vpc}"
  auto_accept = ${isAutoAccepted}
}
resource "aws_route" "there" {
  route_table_id            = "${DEMO_IDS.routeTable}"
  destination_cidr_block    = "10.8.0.0/16"
  vpc_peering_connection_id = aws_vpc_peering_connection.p.id
}
data "aws_instance" "old" { instance_id = "${DEMO_IDS.instance}" }
`;

test.each([DEMO_IDS.instance, 'data.aws_instance.old'])(
  'checks peering from an existing runner given as %s',
  async (source) => {
    expect(summarizeReport(await runWithAccount(buildAccount(), SETUP + buildPeering(true), source))).toEqual(['ok']);
    expect(summarizeReport(await runWithAccount(buildAccount(), SETUP + buildPeering(false), source))).toContain(
      'error peering-inactive',
    );
  },
);

test('checks peering from an existing bastion', async () => {
  const setup = buildSetupResource(
    buildProvisioner('aws_instance.web.private_ip', 'bastion_host = data.aws_instance.old.public_ip'),
  );
  expect(summarizeReport(await runWithAccount(buildAccount(), setup + buildPeering(false), '203.0.113.7'))).toContain(
    'error peering-inactive',
  );
});

test.each([
  ['enable', 'ok'],
  ['disable', 'fail'],
])('checks a new attachment to a transit gateway whose default propagation is %s', async (propagation, verdict) => {
  const account = buildAccount();
  const [TransitGatewayId, TransitGatewayRouteTableId, TransitGatewayAttachmentId] = [
    'tgw-01',
    'tgw-rtb-01',
    'tgw-attach-01',
  ];
  const attachment = { TransitGatewayId, TransitGatewayAttachmentId, State: 'available' };
  const Options = {
    DefaultRouteTableAssociation: 'enable',
    DefaultRouteTablePropagation: propagation,
    AssociationDefaultRouteTableId: TransitGatewayRouteTableId,
    PropagationDefaultRouteTableId: TransitGatewayRouteTableId,
  };
  account.RouteTables[0]!.Routes!.push(createRoute('10.8.0.0/16', { TransitGatewayId }));
  Object.assign(account, {
    TransitGateways: [{ TransitGatewayId, Options }],
    TransitGatewayRouteTables: [{ TransitGatewayId, TransitGatewayRouteTableId }],
    TransitGatewayAttachments: [
      { ...attachment, ResourceType: 'vpc', Association: { State: 'associated', TransitGatewayRouteTableId } },
    ],
    TransitGatewayVpcAttachments: [{ ...attachment, VpcId: DEMO_IDS.vpc, SubnetIds: [DEMO_IDS.subnet] }],
    TransitGatewayRoutes: {
      [TransitGatewayRouteTableId]: [
        {
          DestinationCidrBlock: EXISTING_VPC_CIDR,
          State: 'active',
          Type: 'propagated',
          TransitGatewayAttachments: [{ TransitGatewayAttachmentId }],
        },
      ],
    },
  });
  const configuration = `${SETUP}${buildReturnRoute('transit_gateway_id = data.aws_ec2_transit_gateway.hub.id')}
    data "aws_ec2_transit_gateway" "hub" {}
    resource "aws_ec2_transit_gateway_vpc_attachment" "new" {
      transit_gateway_id = data.aws_ec2_transit_gateway.hub.id
      vpc_id             = aws_vpc.main.id
      subnet_ids         = [aws_subnet.front.id]
    }`;
  const report = await runWithAccount(account, configuration);
  expect(report.verdict, JSON.stringify(summarizeReport(report))).toBe(verdict);
});
