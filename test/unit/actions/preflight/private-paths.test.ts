import { describe, expect, test } from 'vitest';
import {
  buildInstance,
  buildProvisioner,
  buildSetupResource,
  runPreflight,
  summarizeReport,
} from '../../../support/preflight.ts';

/** A second VPC with an instance that allows SSH from the first VPC and from a VPN's CIDR block. */
const REMOTE_VPC = `
  resource "aws_vpc" "far" {
    cidr_block = "10.9.0.0/16"
  }
  resource "aws_subnet" "far" {
    vpc_id = aws_vpc.far.id
    cidr_block = "10.9.1.0/24"
  }
  resource "aws_security_group" "far" {
    vpc_id = aws_vpc.far.id
    ingress {
      protocol = "tcp"
      from_port = 22
      to_port = 22
      cidr_blocks = ["10.8.0.0/16", "192.168.0.0/16"]
    }
  }
  ${buildInstance('far', '', '[aws_security_group.far.id]').replace('aws_subnet.front', 'aws_subnet.far')}
`;
const SETUP = buildSetupResource(buildProvisioner('aws_instance.far.private_ip'));
const RUNNER = { source: 'aws_instance.runner' };

const buildRoute = (name: string, table: string, cidr: string, target: string) => `
  resource "aws_route" "${name}" {
    route_table_id = ${table}
    destination_cidr_block = "${cidr}"
    ${target}
  }
`;
const buildForwardRoute = (target: string) => buildRoute('there', 'aws_route_table.front.id', '10.9.0.0/16', target);
const buildReturnRoute = (target: string) =>
  buildRoute('back', 'aws_vpc.far.main_route_table_id', '10.8.0.0/16', target);
const runFromRunner = (...parts: string[]) =>
  runPreflight([REMOTE_VPC, SETUP, buildInstance('runner'), ...parts].join(''), RUNNER);
const getVerdict = async (...parts: string[]) => (await runFromRunner(...parts)).verdict;

describe('peering', () => {
  const ROUTE_TARGET = 'vpc_peering_connection_id = aws_vpc_peering_connection.p.id';
  const buildPeering = (...lines: string[]) => `
    resource "aws_vpc_peering_connection" "p" {
      vpc_id = aws_vpc.main.id
      peer_vpc_id = aws_vpc.far.id
      ${lines.join('\n')}
    }
  `;
  const buildAccepter = (...lines: string[]) => `
    resource "aws_vpc_peering_connection_accepter" "p" {
      ${ROUTE_TARGET}
      ${lines.join('\n')}
    }
  `;
  const AUTO_ACCEPT = 'auto_accept = true';

  test.each([
    {
      name: 'passes when the requester sets auto_accept',
      configuration: buildPeering(AUTO_ACCEPT),
      expectedVerdict: 'ok',
    },
    {
      name: 'passes when the accepter sets auto_accept',
      configuration: buildPeering() + buildAccepter(AUTO_ACCEPT),
      expectedVerdict: 'ok',
    },
    { name: 'fails when the connection is not accepted', configuration: buildPeering(), expectedVerdict: 'fail' },
    {
      name: 'fails when the accepter does not set auto_accept',
      configuration: buildPeering() + buildAccepter(),
      expectedVerdict: 'fail',
    },
    {
      name: 'is unknown when auto_accept is an unset variable',
      configuration: `variable "a" {}\n${buildPeering('auto_accept = var.a')}`,
      expectedVerdict: 'unknown',
    },
    {
      name: 'fails when the connection is accepted after the provisioner runs',
      configuration: buildPeering() + buildAccepter(AUTO_ACCEPT, 'depends_on = [terraform_data.setup]'),
      expectedVerdict: 'fail',
    },
  ])('$name', async ({ configuration, expectedVerdict }) => {
    expect(await getVerdict(configuration, buildForwardRoute(ROUTE_TARGET), buildReturnRoute(ROUTE_TARGET))).toBe(
      expectedVerdict,
    );
  });

  test("resolves a route that references the accepter's ID", async () => {
    const routeTarget = 'vpc_peering_connection_id = aws_vpc_peering_connection_accepter.p.id';
    expect(
      await getVerdict(
        buildPeering(),
        buildAccepter(AUTO_ACCEPT),
        buildForwardRoute(ROUTE_TARGET),
        buildReturnRoute(routeTarget),
      ),
    ).toBe('ok');
  });

  test('reports a missing return route with its source location', async () => {
    const { verdict, findings } = await runFromRunner(buildPeering(AUTO_ACCEPT), buildForwardRoute(ROUTE_TARGET));
    expect(verdict).toBe('fail');
    expect(findings[0]).toMatchObject({ layer: 'route', location: { file: 'main.tf' } });
  });

  test('checks the hop from a bastion across the peering connection', async () => {
    const setup = buildSetupResource(
      buildProvisioner('aws_instance.far.private_ip', 'bastion_host = aws_instance.jump.public_ip'),
    );
    const configuration =
      REMOTE_VPC + setup + buildInstance('jump') + buildForwardRoute(ROUTE_TARGET) + buildReturnRoute(ROUTE_TARGET);
    expect(summarizeReport(await runPreflight(configuration + buildPeering(AUTO_ACCEPT)))).toEqual(['ok']);
    expect((await runPreflight(configuration + buildPeering())).verdict).toBe('fail');
  });

  test('is unknown when an existing peering connection was not looked up', async () => {
    const routeTarget = 'vpc_peering_connection_id = "pcx-0123"';
    expect(await getVerdict(buildForwardRoute(routeTarget), buildReturnRoute(routeTarget))).toBe('unknown');
  });
});

describe('a transit gateway', () => {
  const ROUTE_TARGET = 'transit_gateway_id = aws_ec2_transit_gateway.hub.id';
  const buildTransitResource = (type: string, name: string, ...lines: string[]) => `
    resource "aws_ec2_transit_gateway${type}" "${name}" {
      ${lines.join('\n')}
    }
  `;
  const buildAttachment = (vpc: string, subnet: string, line = '') =>
    buildTransitResource(
      '_vpc_attachment',
      vpc,
      ROUTE_TARGET,
      `vpc_id = aws_vpc.${vpc}.id`,
      `subnet_ids = [aws_subnet.${subnet}.id]`,
      line,
    );
  const buildTransitNetwork = (gateway = '', far = '') =>
    buildTransitResource('', 'hub', gateway) +
    buildAttachment('main', 'front') +
    buildAttachment('far', 'far', far) +
    buildForwardRoute(ROUTE_TARGET) +
    buildReturnRoute(ROUTE_TARGET);
  const DEFAULT_TABLE =
    'transit_gateway_route_table_id = aws_ec2_transit_gateway.hub.association_default_route_table_id';
  const formatAttachmentId = (vpc: string) =>
    `transit_gateway_attachment_id = aws_ec2_transit_gateway_vpc_attachment.${vpc}.id`;
  const buildStaticRoute = (line: string) =>
    buildTransitResource('_route', 'far', DEFAULT_TABLE, 'destination_cidr_block = "10.9.0.0/16"', line);
  const NO_PROPAGATION = 'transit_gateway_default_route_table_propagation = false';
  const NO_DEFAULTS = 'default_route_table_association = "disable"\ndefault_route_table_propagation = "disable"';
  const CUSTOM_TABLE = 'transit_gateway_route_table_id = aws_ec2_transit_gateway_route_table.own.id';
  const buildCustomTable = (...uses: string[]) =>
    buildTransitResource('_route_table', 'own', ROUTE_TARGET) +
    uses
      .flatMap((use) =>
        ['main', 'far'].map((vpc) =>
          buildTransitResource(`_route_table_${use}`, vpc, CUSTOM_TABLE, formatAttachmentId(vpc)),
        ),
      )
      .join('');

  test.each([
    {
      name: 'passes with default association and propagation',
      configuration: buildTransitNetwork(),
      expectedVerdict: 'ok',
    },
    {
      name: 'fails without route propagation',
      configuration: buildTransitNetwork('', NO_PROPAGATION),
      expectedVerdict: 'fail',
    },
    {
      name: 'passes with a static route instead of propagation',
      configuration: buildTransitNetwork('', NO_PROPAGATION) + buildStaticRoute(formatAttachmentId('far')),
      expectedVerdict: 'ok',
    },
    {
      name: 'fails when a blackhole route overrides the propagated route',
      configuration: buildTransitNetwork() + buildStaticRoute('blackhole = true'),
      expectedVerdict: 'fail',
    },
    {
      name: 'fails without a route table association',
      configuration: buildTransitNetwork('', 'transit_gateway_default_route_table_association = false'),
      expectedVerdict: 'fail',
    },
    {
      name: 'fails when default association and propagation are disabled',
      configuration: buildTransitNetwork(NO_DEFAULTS),
      expectedVerdict: 'fail',
    },
    {
      name: 'passes with a custom route table',
      configuration: buildTransitNetwork(NO_DEFAULTS) + buildCustomTable('association', 'propagation'),
      expectedVerdict: 'ok',
    },
    {
      name: 'fails with an empty custom route table',
      configuration: buildTransitNetwork(NO_DEFAULTS) + buildCustomTable('association'),
      expectedVerdict: 'fail',
    },
    {
      name: 'fails when the VPC is attached after the provisioner runs',
      configuration: buildTransitNetwork('', 'depends_on = [terraform_data.setup]'),
      expectedVerdict: 'fail',
    },
    {
      name: 'is unknown when an existing gateway was not looked up',
      configuration: buildTransitNetwork().replaceAll('aws_ec2_transit_gateway.hub.id', '"tgw-0123"'),
      expectedVerdict: 'unknown',
    },
  ])('$name', async ({ configuration, expectedVerdict }) => {
    expect(await getVerdict(configuration)).toBe(expectedVerdict);
  });
});

describe('a caller behind a VPN', () => {
  const buildVpn = (cidr: string, isStatic: boolean) => `
    resource "aws_vpn_gateway" "v" {
      vpc_id = aws_vpc.far.id
    }
    resource "aws_vpn_connection" "v" {
      vpn_gateway_id = aws_vpn_gateway.v.id
      static_routes_only = ${isStatic}
    }
    ${isStatic ? `resource "aws_vpn_connection_route" "v" {\nvpn_connection_id = aws_vpn_connection.v.id\ndestination_cidr_block = "${cidr}"\n}\n` : ''}
    resource "aws_vpn_gateway_route_propagation" "v" {
      vpn_gateway_id = aws_vpn_gateway.v.id
      route_table_id = aws_vpc.far.main_route_table_id
    }
  `;

  test.each([
    {
      name: 'is unknown with a static route to the caller',
      configuration: buildVpn('192.168.0.0/16', true),
      expected: ['unknown', 'warning route-leaves-view'],
    },
    {
      name: 'fails with a static route to another CIDR block',
      configuration: buildVpn('172.16.0.0/16', true),
      expected: ['fail', 'error no-return-route'],
    },
    {
      name: 'is unknown with BGP routes',
      configuration: buildVpn('', false),
      expected: ['unknown', 'warning route-leaves-view'],
    },
  ])('$name', async ({ configuration, expected }) => {
    expect(summarizeReport(await runPreflight(REMOTE_VPC + SETUP + configuration, { source: '192.168.4.5' }))).toEqual(
      expected,
    );
  });
});

test('is unknown when a gateway route table sends inbound traffic through an endpoint', async () => {
  const edge = `
    resource "aws_route_table" "edge" {
      vpc_id = aws_vpc.main.id
    }
    resource "aws_vpc_endpoint" "firewall" {
      vpc_endpoint_type = "GatewayLoadBalancer"
    }
    ${buildRoute('in', 'aws_route_table.edge.id', '10.8.1.0/24', 'vpc_endpoint_id = aws_vpc_endpoint.firewall.id')}
    resource "aws_route_table_association" "edge" {
      gateway_id = aws_internet_gateway.main.id
      route_table_id = aws_route_table.edge.id
    }
  `;
  const { verdict, findings } = await runPreflight(buildInstance('web', buildProvisioner()) + edge);
  expect(verdict).toBe('unknown');
  expect(findings[0]?.message).toContain('aws_vpc_endpoint.firewall');
});

describe('--source', () => {
  const web = buildInstance('web', buildProvisioner('self.private_ip'));

  test('allows a runner only if it is in the same security group', async () => {
    expect(summarizeReport(await runPreflight(web + buildInstance('runner'), RUNNER))).toEqual(['ok']);
    expect(summarizeReport(await runPreflight(web + buildInstance('runner', '', '[]'), RUNNER))).toContain(
      'error security-group-blocks',
    );
  });

  test('an instance that was not looked up is unknown', async () => {
    expect((await runPreflight(web, { source: 'i-0123456789abcdef0' })).verdict).toBe('unknown');
  });

  test.each(['aws_instance.absent', 'aws_subnet.front', 'laptop'])('rejects the source %s', async (source) => {
    await expect(runPreflight(web, { source })).rejects.toMatchObject({ code: 'bad-source' });
  });
});

describe('an IPv6 CIDR block that AWS has not assigned yet', () => {
  const VPC_IPV6_CIDR = 'aws_vpc.main.ipv6_cidr_block';
  const SSH_RULE_ARGUMENTS = 'protocol = "tcp"\nfrom_port = 22\nto_port = 22';
  const buildDualStackInstance = (name: string, body = '', groups?: string) =>
    buildInstance(name, `ipv6_address_count = 1\n${body}`, groups);
  const vpcOnlySecurityGroup = `
    resource "aws_security_group" "inner" {
      vpc_id = aws_vpc.main.id
      ingress {
        ${SSH_RULE_ARGUMENTS}
        ipv6_cidr_blocks = [${VPC_IPV6_CIDR}]
      }
    }
  `;

  test('does not allow an IPv4 caller in a security group rule', async () => {
    const report = await runPreflight(
      vpcOnlySecurityGroup + buildInstance('web', buildProvisioner(), '[aws_security_group.inner.id]'),
    );
    expect(summarizeReport(report)).toEqual(['fail', 'error security-group-blocks']);
  });

  test('does not affect an IPv4 caller in a route or a deny rule', async () => {
    const configuration = `
      resource "aws_network_acl_rule" "deny" {
        network_acl_id = aws_vpc.main.default_network_acl_id
        rule_number = 1
        rule_action = "deny"
        ${SSH_RULE_ARGUMENTS}
        ipv6_cidr_block = ${VPC_IPV6_CIDR}
      }
      resource "aws_route" "v6" {
        route_table_id = aws_route_table.front.id
        destination_ipv6_cidr_block = ${VPC_IPV6_CIDR}
        transit_gateway_id = "tgw-01"
      }
    `;
    expect(summarizeReport(await runPreflight(configuration + buildInstance('web', buildProvisioner())))).toEqual([
      'ok',
    ]);
  });

  test('makes an IPv6 path unknown, with no error', async () => {
    const egressRule = `
      resource "aws_vpc_security_group_egress_rule" "v6" {
        security_group_id = aws_security_group.ssh.id
        ip_protocol = "-1"
        cidr_ipv6 = "::/0"
      }
    `;
    const acl = ['true', 'false'].map(
      (egress) =>
        `
          resource "aws_network_acl_rule" "v6_${egress}" {
            network_acl_id = aws_vpc.main.default_network_acl_id
            egress = ${egress}
            rule_number = 101
            rule_action = "allow"
            protocol = "-1"
            ipv6_cidr_block = "::/0"
          }
        `,
    );
    const web = buildDualStackInstance(
      'web',
      buildProvisioner('self.ipv6_addresses[0]'),
      '[aws_security_group.inner.id]',
    );
    const report = await runPreflight(
      vpcOnlySecurityGroup + egressRule + acl.join('') + web + buildDualStackInstance('runner'),
      RUNNER,
    );
    expect(report.findings.filter(({ severity }) => severity === 'error')).toEqual([]);
    expect(report.verdict).toBe('unknown');
  });
});

test.each([
  {
    name: 'suggests a reachable Instance Connect Endpoint',
    body: '',
    groups: 'security_group_ids = [aws_security_group.ssh.id]',
    isSuggested: true,
  },
  {
    name: 'does not suggest an Instance Connect Endpoint that the security group blocks',
    body: '',
    groups: '',
    isSuggested: false,
  },
  {
    name: 'does not suggest an Instance Connect Endpoint for a provisioner',
    body: buildProvisioner(),
    groups: 'security_group_ids = [aws_security_group.ssh.id]',
    isSuggested: false,
  },
])('$name', async ({ body, groups, isSuggested }) => {
  const configuration = `
    ${buildInstance('web', body)}
    resource "aws_ec2_instance_connect_endpoint" "e" {
      subnet_id = aws_subnet.front.id
      preserve_client_ip = false
      ${groups}
    }
  `;
  const { verdict, findings } = await runPreflight(configuration, { source: '198.51.100.1', requireSsh: true });
  expect([verdict, findings.some(({ code }) => code === 'other-way-open')]).toEqual(['fail', isSuggested]);
});
