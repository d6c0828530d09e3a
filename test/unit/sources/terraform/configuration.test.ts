import { describe, expect, it } from 'vitest';
import { convertJsonToValue, convertValueToJson } from '../../../../src/parsers/hcl/values/operations.ts';
import { Unknown } from '../../../../src/parsers/hcl/values/value.ts';
import { evaluateTerraformFiles } from '../../../support/terraform.ts';

const evaluateMainFile = (main: string, files = {}, options = {}): Promise<any> =>
  evaluateTerraformFiles({ 'main.tf': main, ...files }, options);
const buildInputResource = (expression: string) => `\nresource "terraform_data" "it" {\n input = ${expression}\n}\n`;
const getInputValue = (configuration: any) => configuration.findResource('terraform_data.it').get('input');
const listAddresses = (resources: any[]) => resources.map(({ address }) => address);
const buildLines = (count: number, buildLine: (index: number) => string) =>
  Array.from({ length: count }, (_, index) => buildLine(index)).join('\n');

describe('variables', () => {
  it('applies types, optional attributes, defaults and nullable', async () => {
    const configuration = await evaluateMainFile(
      `variable "rule" { type = object({ port = optional(number, 22), name = string, note = optional(string) }) }
       variable "strict" {
         default  = "kept"
         nullable = false
       }
       variable "loose" { default = "dropped" }
       ${buildInputResource('[var.rule, var.strict, var.loose]')}`,
      { 'terraform.tfvars': 'rule = { name = 5 }\nstrict = null\nloose = null\n' },
    );
    expect(convertValueToJson(getInputValue(configuration))).toEqual([
      { port: 22, name: '5', note: null },
      'kept',
      null,
    ]);
  });

  it('prefers the variable values of a plan to terraform.tfvars', async () => {
    const options = { plannedVariables: new Map([['a', 2]]) };
    expect(
      getInputValue(
        await evaluateMainFile(
          `variable "a" {}${buildInputResource('var.a')}`,
          { 'terraform.tfvars': 'a = 1' },
          options,
        ),
      ),
    ).toBe(2);
  });

  it('prefers TF_WORKSPACE to the workspace in .terraform/environment', async () => {
    const files = { '.terraform/environment': 'staging\n' };
    expect(getInputValue(await evaluateMainFile(buildInputResource('terraform.workspace'), files))).toBe('staging');
    expect(
      getInputValue(
        await evaluateMainFile(buildInputResource('terraform.workspace'), files, { env: { TF_WORKSPACE: 'live' } }),
      ),
    ).toBe('live');
  });
});

describe('instances', () => {
  const appModuleFiles = {
    'app/main.tf': `variable "size" {}
      resource "aws_instance" "web" { count = var.size }
      output "ids" { value = aws_instance.web[*].id }`,
  };
  const buildModuleCall = (forEach: string) => `variable "open" {}
    module "app" {
      source   = "./app"
      for_each = ${forEach}
      size     = 2
    }`;

  it('expands modules, and preserves symbolic references through their outputs', async () => {
    const configuration = await evaluateMainFile(
      buildModuleCall('{ "a.b" = 1 }') + buildInputResource('module.app["a.b"].ids[1]'),
      appModuleFiles,
    );
    const address = 'module.app["a.b"].aws_instance.web[1]';
    expect(listAddresses(configuration.listResources('aws_instance'))).toEqual([
      address.replace('[1]', '[0]'),
      address,
    ]);
    expect(getInputValue(configuration).reference).toEqual({ address, attribute: 'id' });
    expect(configuration.findResource(address)).toBe(configuration.listResources('aws_instance')[1]);
    expect(configuration.findResource(address).uncertainty).toBeUndefined();
    expect(configuration.findResource('module.app["c"].aws_instance.web[1]')).toBeUndefined();
  });

  it('marks everything under an unknown for_each as uncertain', async () => {
    const configuration = await evaluateMainFile(
      buildModuleCall('var.open') + buildInputResource('[for app in module.app : app.ids[0]][0]'),
      appModuleFiles,
    );
    expect(configuration.findResource(getInputValue(configuration).reference.address).uncertainty.reason).toMatch(
      /var.open/,
    );
  });

  it('lists the modules that are not installed, unless they have no instances', async () => {
    const buildRemoteModuleCall = (name: string, count: number) =>
      `module "${name}" {\n source = "a/b/aws"\n count = ${count}\n}\n`;
    const configuration = await evaluateMainFile(
      buildRemoteModuleCall('on', 1) + buildRemoteModuleCall('off', 0) + buildInputResource('module.on[0].id'),
    );
    expect(listAddresses(configuration.listUnreadModules())).toEqual(['module.on[0]']);
    expect(getInputValue(configuration)).toBeInstanceOf(Unknown);
  });

  it('resolves self in a provisioner, and prefers the values of attribute suppliers', async () => {
    const main = `resource "aws_instance" "web" {
      private_ip = "10.0.0.5"
      provisioner "remote-exec" {
        connection { host = [self.private_ip, self.public_ip] }
      }
    }`;
    const getConnectionHost = (configuration: any) =>
      configuration
        .findResource('aws_instance.web')
        .listBlocks('provisioner')[0]
        .listBlocks('connection')[0]
        .get('host');
    expect(getConnectionHost(await evaluateMainFile(main))).toMatchObject([
      '10.0.0.5',
      { reference: { attribute: 'public_ip' } },
    ]);
    expect(getConnectionHost(await evaluateMainFile(main, {}, { suppliers: [() => 'supplied'] }))).toEqual([
      'supplied',
      'supplied',
    ]);
  });
});

describe('nested blocks', () => {
  const listIngressRules = (configuration: any) =>
    configuration
      .findResource('aws_security_group.a')
      .listBlocks('ingress')
      .map((block: any) =>
        block instanceof Unknown ? 'unknown' : { port: block.get('from_port'), line: block.location.line },
      );
  const buildSecurityGroup = (body: string) => `variable "open" {}\nresource "aws_security_group" "a" {\n${body}\n}`;
  const buildDynamicIngress = (forEach: string) =>
    `dynamic "ingress" {\n for_each = ${forEach}\n iterator = port\n content { from_port = port.value }\n}`;

  it.each([
    [
      `ingress { from_port = 1 }\n${buildDynamicIngress('[2]')}\n${buildDynamicIngress('var.open')}`,
      [{ port: 1, line: 3 }, { port: 2, line: 4 }, 'unknown'],
    ],
    [
      'ingress = [\n{ from_port = 1 },\n{ from_port = 2 }]',
      [
        { port: 1, line: 4 },
        { port: 2, line: 5 },
      ],
    ],
    ['ingress = [for port in [7] : { from_port = port }]', [{ port: 7, line: 3 }]],
    ['ingress = var.open', ['unknown']],
    ['ingress = []', []],
  ])('reads %j', async (body, expected) => {
    expect(listIngressRules(await evaluateMainFile(buildSecurityGroup(body)))).toEqual(expected);
  });

  it('reads a JSON object as a nested block', async () => {
    const json = JSON.stringify({ resource: { aws_security_group: { a: { ingress: { from_port: '${20 + 2}' } } } } });
    expect(listIngressRules(await evaluateTerraformFiles({ 'main.tf.json': json }))).toEqual([{ port: 22, line: 1 }]);
  });

  describe('with a plan', () => {
    const buildPlanOptions = (values: object, keys?: unknown[]) => ({
      planned: { listInstanceKeys: () => keys, getValues: () => convertJsonToValue(values) },
    });

    it('matches planned blocks to configured blocks in any order', async () => {
      const body = 'ingress { from_port = var.open }\ningress { from_port = 80 }';
      const configuration = await evaluateMainFile(
        buildSecurityGroup(body),
        {},
        buildPlanOptions({ ingress: [{ from_port: 80 }, { from_port: 22 }] }),
      );
      expect(listIngressRules(configuration)).toEqual([
        { port: 22, line: 3 },
        { port: 80, line: 4 },
      ]);
    });

    it('resolves an unknown dynamic block, but does not add computed blocks', async () => {
      const plan = buildPlanOptions({ ingress: [{ from_port: 22 }] });
      expect(
        listIngressRules(await evaluateMainFile(buildSecurityGroup(buildDynamicIngress('var.open')), {}, plan)),
      ).toEqual([{ port: 22, line: 2 }]);
      expect(listIngressRules(await evaluateMainFile(buildSecurityGroup(''), {}, plan))).toEqual([]);
    });

    it('treats a symbolic reference in the plan as a known value', async () => {
      const subnet = new Unknown('it exists', { reference: { address: 'aws_subnet.a', attribute: 'id' } });
      const plan = { planned: { listInstanceKeys: () => undefined, getValues: () => new Map([['input', subnet]]) } };
      expect(
        getInputValue(await evaluateMainFile(`variable "open" {}${buildInputResource('var.open')}`, {}, plan)),
      ).toBe(subnet);
    });

    it('uses the planned instance keys and arguments, and evaluates the other arguments', async () => {
      const configuration = await evaluateMainFile(
        `variable "open" {}
         resource "aws_subnet" "a" {}
         resource "aws_instance" "web" {
           for_each  = toset(var.open)
           ami       = var.open
           subnet_id = aws_subnet.a.id
           user_data = each.value
         }`,
        {},
        buildPlanOptions({ ami: 'ami-1', key_name: 'computed' }, ['x']),
      );
      const web = configuration.findResource('aws_instance.web["x"]');
      expect(['ami', 'key_name', 'user_data'].map((name) => web.get(name))).toEqual(['ami-1', null, 'x']);
      expect(web.get('subnet_id').reference.address).toBe('aws_subnet.a');
    });
  });
});

describe('providers', () => {
  it('follows inheritance, aliases and providers maps', async () => {
    const configuration = await evaluateMainFile(
      `provider "aws" { region = "eu-west-1" }
       provider "aws" {
         alias  = "us"
         region = "us-east-1"
       }
       provider "aws" {
         alias    = "many"
         for_each = { tokyo = "ap-northeast-1" }
         region   = each.value
       }
       resource "aws_vpc" "each" { provider = aws.many["tokyo"] }
       module "swapped" {
         source    = "./child"
         providers = { aws = aws.us }
       }
       module "passed" {
         source    = "./child"
         providers = { aws.peer = aws.us }
       }`,
      {
        'child/main.tf':
          'provider "aws" { alias = "peer" }\nresource "aws_vpc" "plain" {}\nresource "aws_vpc" "peer" { provider = aws.peer }',
      },
    );
    const regions = configuration
      .listResources('aws_vpc')
      .map((vpc: any) => vpc.getProvider().block?.get('region') ?? vpc.getProvider().reason);
    expect(regions).toEqual([
      'ap-northeast-1',
      'us-east-1',
      'module.swapped is not passed the provider aws.peer',
      'eu-west-1',
      'us-east-1',
    ]);
  });
});

describe('dependsOn', () => {
  const childModuleFiles = {
    'child/main.tf': `variable "given" { default = null }
      resource "aws_vpc" "user" { tags = var.given }
      resource "aws_vpc" "idle" {}
      output "id" { value = aws_vpc.user.id }`,
  };
  const buildElasticIp = (body: string) => `resource "aws_eip" "later" {\n${body}\n}`;
  const buildModuleCall = (body: string) => `module "m" {\n source = "./child"\n${body}\n}\n`;

  it.each([
    {
      main: buildElasticIp('instance = aws_instance.a.id'),
      dependent: 'aws_eip.later',
      dependency: 'aws_instance.a',
      expected: true,
    },
    {
      main: buildElasticIp('instance = aws_instance.a.id'),
      dependent: 'aws_instance.a',
      dependency: 'aws_eip.later',
      expected: false,
    },
    {
      main: buildElasticIp('depends_on = [aws_instance.a]'),
      dependent: 'aws_eip.later',
      dependency: 'aws_instance.a',
      expected: true,
    },
    {
      main: `locals { x = false ? aws_instance.a.id : "" }\n${buildElasticIp('tags = local.x')}`,
      dependent: 'aws_eip.later',
      dependency: 'aws_instance.a',
      expected: true,
    },
    {
      main: buildElasticIp('connection { host = "${aws_instance.a.public_ip}:" }'),
      dependent: 'aws_eip.later',
      dependency: 'aws_instance.a',
      expected: true,
    },
    {
      main: buildElasticIp('tags = [for aws_instance in [] : aws_instance.a]'),
      dependent: 'aws_eip.later',
      dependency: 'aws_instance.a',
      expected: false,
    },
    {
      main: buildModuleCall('given = aws_instance.a.id'),
      dependent: 'module.m.aws_vpc.user',
      dependency: 'aws_instance.a',
      expected: true,
    },
    {
      main: buildModuleCall('given = aws_instance.a.id'),
      dependent: 'module.m.aws_vpc.idle',
      dependency: 'aws_instance.a',
      expected: false,
    },
    {
      main: buildModuleCall('depends_on = [aws_instance.a]'),
      dependent: 'module.m.aws_vpc.idle',
      dependency: 'aws_instance.a',
      expected: true,
    },
    {
      main: buildModuleCall('') + buildElasticIp('tags = module.m.id'),
      dependent: 'aws_eip.later',
      dependency: 'module.m.aws_vpc.user',
      expected: true,
    },
    {
      main: buildModuleCall('') + buildElasticIp('tags = module.m.id'),
      dependent: 'aws_eip.later',
      dependency: 'module.m.aws_vpc.idle',
      expected: false,
    },
    {
      main: buildModuleCall('') + buildElasticIp('depends_on = [module.m]'),
      dependent: 'aws_eip.later',
      dependency: 'module.m.aws_vpc.idle',
      expected: true,
    },
  ])('returns $expected for $dependent and $dependency in $main', async ({ main, dependent, dependency, expected }) => {
    const configuration = await evaluateMainFile(`resource "aws_instance" "a" {}\n${main}`, childModuleFiles);
    expect(configuration.dependsOn(configuration.findResource(dependent), configuration.findResource(dependency))).toBe(
      expected,
    );
  });

  it('treats the members of a long cycle as mutually dependent', async () => {
    const configuration = await evaluateMainFile(
      buildLines(5000, (index) => `resource "a_b" "r${index}" { next = a_b.r${(index + 1) % 5000}.id }`),
    );
    const [first, second] = configuration.listResources('a_b');
    expect([configuration.dependsOn(first, second), configuration.dependsOn(second, first)]).toEqual([true, true]);
  });
});

describe('secrets', () => {
  it('include sensitive values and values derived from them, but not other elements of the same list', async () => {
    const configuration = await evaluateMainFile(
      `variable "password" {
         default   = "hunter2"
         sensitive = true
       }
       module "m" { source = "./child" }
       ${buildInputResource('[upper(var.password), "pw=${var.password}", element(["plain", var.password], 0), sensitive(4000) + 1, module.m.token]')}`,
      { 'child/main.tf': 'output "token" {\n value = { a = "t0ken" }\n sensitive = true\n}' },
    );
    expect([...configuration.getSecrets()]).toEqual(['hunter2']);
    getInputValue(configuration);
    expect([...configuration.getSecrets()].sort()).toEqual([
      '4000',
      '4001',
      'HUNTER2',
      'hunter2',
      'pw=hunter2',
      't0ken',
    ]);
  });
});

describe('values that providers compute', () => {
  it('are evaluated when they need no network access', async () => {
    const configuration = await evaluateMainFile(
      `data "template_file" "a" {
         template = "port $\${port}"
         vars     = { port = 22 }
       }
       data "local_file" "here" { filename = "note.txt" }
       data "local_file" "later" { filename = "absent.txt" }
       data "null_data_source" "a" { inputs = { n = 1 } }
       resource "terraform_data" "a" { input = [true] }
       resource "aws_subnet" "a" { vpc_id = "vpc-1" }
       data "aws_subnet" "a" { id = aws_subnet.a.id }
       ${buildInputResource('[data.template_file.a.rendered, data.local_file.here.content, data.null_data_source.a.outputs.n, terraform_data.a.output, data.aws_subnet.a.vpc_id, data.local_file.later.content]')}`,
      { 'note.txt': 'hello' },
    );
    expect(getInputValue(configuration)).toMatchObject([
      'port 22',
      'hello',
      '1',
      [true],
      'vpc-1',
      { reference: { attribute: 'content' } },
    ]);
  });
});

describe('limits', { timeout: 30_000 }, () => {
  const buildLocalsChain = (count: number, start: string, buildExpression: (previous: string) => string) =>
    `locals {\nl0 = ${start}\n${buildLines(count, (index) => `l${index + 1} = ${buildExpression(`local.l${index}`)}`)}\n}${buildInputResource(`local.l${count}`)}`;

  it('evaluates a splat once for all blocks and instances that read it', async () => {
    const buildReader = (index: number) =>
      `resource "a_b" "r${index}" {\n count = 2\n x = [count.index, aws_subnet.a[*].id]\n}`;
    const configuration = await evaluateMainFile(
      `resource "aws_subnet" "a" { count = 3 }\n${buildLines(3, buildReader)}`,
    );
    const lists = configuration.listResources('a_b').map((resource: any) => resource.get('x')[1]);
    expect([lists.length, lists[0].length, new Set(lists).size]).toEqual([6, 3, 1]);
  });

  it('evaluates a reference cycle as unknown', async () => {
    expect(
      getInputValue(await evaluateMainFile(`locals {\n a = local.b\n b = local.a\n}${buildInputResource('local.a')}`))
        .reason,
    ).toMatch(/cycle/);
  });

  it('follows a chain just under the limit', async () => {
    expect(getInputValue(await evaluateMainFile(buildLocalsChain(590, '1', (previous) => previous)))).toBe(1);
  });

  it.each([
    {
      name: 'a long chain',
      main: buildLocalsChain(2000, '1', (previous) => previous),
      expectedError: /more than 600 deep at main.tf:\d+/,
    },
    {
      name: 'a long chain of resources',
      main: `${buildLines(2000, (index) => `resource "a_b" "r${index}" { x = a_b.r${index + 1}.x }`)}${buildInputResource('a_b.r0.x')}`,
      expectedError: /too many references|600 deep/,
    },
    {
      name: 'a template that renders itself',
      main: buildInputResource('try(templatefile("self.tftpl", {}), "")'),
      expectedError: /600 deep/,
    },
    {
      name: 'a doubling string',
      main: buildLocalsChain(60, '"x"', (previous) => `"\${${previous}}\${${previous}}"`),
      expectedError: /32 MB/,
    },
    {
      name: 'a doubling list',
      main: buildLocalsChain(60, '1', (previous) => `[${previous}, ${previous}]`),
      expectedError: /32 MB/,
    },
    {
      name: 'a huge count',
      main: `resource "a_b" "c" { count = 1e9 }${buildInputResource('a_b.c')}`,
      expectedError: /100,000 instances at main.tf:1/,
    },
    {
      name: 'nested loops',
      main: buildInputResource(
        '[for a in range(999) : [for b in range(999) : [for c in range(999) : [a, b] if false]]]',
      ),
      expectedError: /more than 5,000,000 loop iterations/,
    },
  ])('rejects $name', async ({ main, expectedError }) => {
    const configuration = await evaluateMainFile(main, { 'self.tftpl': 'a${templatefile("self.tftpl", {})}' });
    expect(() => getInputValue(configuration)).toThrow(expectedError);
  });
});

it("OpenTofu's lifecycle.enabled determines whether a resource has an instance", async () => {
  const buildResourceBlock = (name: string, enabled: string) =>
    `resource "t" "${name}" {\n lifecycle { enabled = ${enabled} }\n}\n`;
  const configuration = await evaluateTerraformFiles({
    'main.tf': `variable "open" {}\n${buildResourceBlock('off', 'false')}${buildResourceBlock('on', 't.off == null')}${buildResourceBlock('maybe', 'var.open')}`,
  });
  expect(configuration.listResources('t').map(({ name, uncertainty }) => [name, uncertainty !== undefined])).toEqual([
    ['on', false],
    ['maybe', true],
  ]);
});

it('ignores the planned value of an ephemeral variable, which is only its default', async () => {
  const buildEphemeralVariable = (name: string) => `variable "${name}" {\n ephemeral = true\n default = "default"\n}\n`;
  const configuration = await evaluateTerraformFiles(
    {
      'main.tf': `${buildEphemeralVariable('a')}${buildEphemeralVariable('b')}resource "t" "n" {\n a = var.a\n b = var.b\n}`,
    },
    { env: { TF_VAR_a: 'given' }, plannedVariables: new Map([...'ab'].map((name) => [name, 'default'])) },
  );
  const resource = configuration.findResource('t.n')!;
  expect([resource.get('a'), resource.get('b')]).toMatchObject([
    'given',
    { reason: expect.stringMatching(/ephemeral/) },
  ]);
});

it.each([
  'upper(var.secret)',
  'base64encode(jsonencode(module.m))',
  'base64encode(yamlencode({ (var.secret) = 1 }))',
  'sha1(format("%v", [module.m]))',
  '[for part in split("-", var.secret) : strrev(part)][0]',
  'urlencode(templatefile("t.tpl", { a = { b = var.secret } }))',
  'keys(jsondecode(sensitive("{\\"hunter3\\": 1}")))[0]',
])('treats the derived value %s as a secret', async (expression) => {
  const configuration = await evaluateTerraformFiles({
    'main.tf': `variable "secret" {\n sensitive = true\n default = "hunter-2"\n}
      module "m" {\n source = "./m"\n a = var.secret\n}
      resource "t" "n" { a = ${expression} }`,
    'm/main.tf': 'variable "a" {}\noutput "a" { value = var.a }',
    't.tpl': '%{ for b in values(a) }<${b}>%{ endfor }',
  });
  const value = configuration.findResource('t.n')!.get('a');
  expect(configuration.getSecrets()).toContain(value);
});

it('rejects a chain of references that exceeds the depth limit', async () => {
  const chain = Array.from({ length: 700 }, (_, index) => `a${index} = local.a${index + 1}\n`).join('');
  const configuration = await evaluateTerraformFiles({
    'main.tf': `locals {\n${chain}}\nresource "t" "n" { a = local.a0 }`,
  });
  expect(() => configuration.findResource('t.n')!.get('a')).toThrow(/more than 600 deep/);
});
