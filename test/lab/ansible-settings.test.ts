import { spawnSync } from 'node:child_process';
import { hash } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { quote } from 'shlex';
import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { getKnownValue } from '../../src/model/fact.ts';
import { type AnsibleRun, DISK_FILES, loadAnsibleRun, parseAnsibleCommand } from '../../src/sources/ansible/index.ts';
import { createScratchDirectory } from '../support/cli.ts';

type Variables = Record<string, string | number | boolean | null>;

const TOOLS = join(process.env.SSHWHY_LAB_PROVISIONERS!, 'bin');
/** Stands in for ssh: saves its arguments and connects to nothing. */
const RECORDER = '#!/bin/sh\nprintf "%s\\0" "$@" > "$RECORD_DIRECTORY/$$"\n';
const MARKER_COMMAND = 'echo marker={{ inventory_hostname }}=';
/** Set ANSIBLE_SEED_COUNT to compare more variants. */
const SEEDS = Array.from({ length: Number(process.env.ANSIBLE_SEED_COUNT ?? 8) }, (_, index) => index + 1);

function createProject(files: Record<string, string>, extraEnv: Record<string, string> = {}) {
  const root = createScratchDirectory();
  const cwd = join(root, 'project');
  const recordDirectory = join(root, 'records');
  for (const directory of [cwd, recordDirectory]) mkdirSync(directory, { mode: 0o755 });
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(cwd, name)), { recursive: true });
    writeFileSync(join(cwd, name), text);
  }
  writeFileSync(join(root, 'ssh'), RECORDER, { mode: 0o755 });
  const env = {
    PATH: `${TOOLS}:/usr/bin:/bin`,
    HOME: root,
    LC_ALL: 'C.UTF-8',
    ANSIBLE_SSH_EXECUTABLE: join(root, 'ssh'),
    RECORD_DIRECTORY: recordDirectory,
    ...extraEnv,
  };
  return {
    cwd,
    load: (argv: string[]) => loadAnsibleRun(parseAnsibleCommand(argv)!, { cwd, env, files: DISK_FILES }),
    run: ([program, ...args]: string[]) =>
      spawnSync(join(TOOLS, program!), args, { cwd, env, encoding: 'utf8', input: '' }),
    readRecords: () =>
      readdirSync(recordDirectory).map((name) =>
        readFileSync(join(recordDirectory, name), 'utf8').split('\0').slice(0, -1),
      ),
  };
}

function createRandom(seed: number) {
  let callCount = 0;
  const nextInteger = (limit: number) => hash('sha1', `${seed}:${callCount++}`, 'buffer').readUInt32BE() % limit;
  return {
    nextInteger,
    isChosen: (percent: number) => nextInteger(100) < percent,
    pick: <T>(items: T[]): T => items[nextInteger(items.length)]!,
  };
}

/** Generates a project in which every source of settings sets a few, each to a value of its own. */
function generateVariant(seed: number) {
  const { nextInteger, isChosen, pick } = createRandom(seed);
  let counter = 0;
  const generators = {
    user: () =>
      pick([
        `user${++counter}`,
        '{{ login }}',
        "{{ absent | default('fallback') }}",
        "{{ lookup('env', 'LOGIN_NAME') }}",
      ]),
    port: () => pick([2000 + ++counter, String(2000 + ++counter), '{{ number }}']),
    key: () =>
      pick([
        `keys/id${++counter}`,
        `~/my keys/id${++counter}`,
        '{{ inventory_dir }}/id',
        '{{ playbook_dir }}/{{ login }}.pem',
      ]),
    options: () =>
      pick([
        `-o ServerAliveInterval=${++counter}`,
        `-o ProxyCommand="ssh -W %h:%p {{ login }}@jump${++counter}"`,
        "-J {{ hostvars[groups['db'][0]].inventory_hostname }}",
      ]),
    boolean: () => pick([true, false, 'yes', 'no', 'False', 'true']),
  };
  const choose = <T>(percent: number, choices: Record<string, () => T>): Record<string, T> =>
    Object.fromEntries(
      Object.entries(choices).flatMap(([name, generate]) => (isChosen(percent) ? [[name, generate()]] : [])),
    );
  const createVariables = (percent: number): Variables => ({
    ...choose<Variables[string]>(percent, {
      ansible_host: () => `192.0.2.${++counter % 250}`,
      ansible_user: generators.user,
      ansible_port: generators.port,
      ansible_private_key_file: generators.key,
      ansible_ssh_common_args: generators.options,
      ansible_host_key_checking: generators.boolean,
      ansible_become: generators.boolean,
      ansible_become_user: () => `admin${++counter}`,
      login: () => `login${++counter}`,
    }),
    ...choose<Variables[string]>(percent / 4, {
      ansible_ssh_host: () => '{{ inventory_hostname_short }}.example.com',
      ansible_ssh_user: generators.user,
      ansible_ssh_port: generators.port,
      ansible_ssh_private_key_file: generators.key,
      ansible_ssh_args: generators.options,
      ansible_ssh_extra_args: generators.options,
      ansible_ssh_timeout: () => 11 + nextInteger(50),
      ansible_password: () => 'example',
    }),
  });
  const hostPatterns = [
    'web[01:03].example.com',
    'app-[a:b]:2200',
    '192.0.2.251',
    '[2001:db8::1]:2201',
    'db1:2202',
    'db2',
    'cache',
  ];
  const groups = [
    { name: 'web', hosts: hostPatterns.slice(0, 3), children: [] },
    { name: 'db', hosts: hostPatterns.slice(4, 6), children: [] },
    { name: 'blue', hosts: hostPatterns.filter(() => isChosen(50)), children: [] },
    { name: 'zone', hosts: hostPatterns.filter(() => isChosen(30)), children: ['web'] },
    { name: 'region', hosts: [hostPatterns[3]!, 'cache'], children: ['zone', pick(['db', 'blue'])] },
  ].map((group) => ({
    ...group,
    hosts: group.hosts.map((pattern) => [pattern, createVariables(12)] as const),
    variables: { ...createVariables(20), ...choose(40, { ansible_group_priority: () => nextInteger(5) }) },
  }));
  const toIniValue = (value: Variables[string]) =>
    typeof value === 'boolean' ? (value ? 'True' : 'False') : String(value);
  const formatIni = (selected: typeof groups) =>
    selected
      .flatMap(({ name, hosts, children, variables }) => [
        `[${name}:vars]`,
        ...Object.entries(variables).map(
          ([key, value]) =>
            `${key}${pick(['=', ' = '])}${pick([toIniValue(value), JSON.stringify(toIniValue(value))])}`,
        ),
        `[${name}:children] # comment`,
        ...children,
        `[${name}]`,
        ...hosts.map(([pattern, values]) =>
          [
            pattern,
            ...Object.entries(values).map(([key, value]) => `${key}=${quote(toIniValue(value))}`),
            '# comment',
          ].join(' '),
        ),
      ])
      .join(pick(['\n', '\r\n']));
  const toYamlGroups = (selected: typeof groups) =>
    Object.fromEntries(
      selected.map(({ name, hosts, children, variables }) => [
        name,
        {
          hosts: Object.fromEntries(hosts),
          vars: variables,
          children: Object.fromEntries(children.map((child) => [child, null])),
        },
      ]),
    );
  const layouts = [
    { sources: ['inventory/hosts'], files: { 'inventory/hosts': formatIni(groups) } },
    { sources: ['inventory/hosts.yml'], files: { 'inventory/hosts.yml': stringify(toYamlGroups(groups)) } },
    {
      sources: ['inventory'],
      files: {
        'inventory/1.ini': formatIni(groups.slice(0, 3)),
        'inventory/2.json': JSON.stringify(toYamlGroups(groups.slice(3))),
        'inventory/3.bak': 'ignored',
      },
    },
    {
      sources: ['inventory/a', 'other/b'],
      files: { 'inventory/a': stringify(toYamlGroups(groups.slice(0, 2))), 'other/b': formatIni(groups.slice(2)) },
    },
  ];
  const layout = layouts[seed % layouts.length]!;
  const files: Record<string, string> = { ...(layout.files as object) };
  for (const directory of ['inventory', 'other', 'plays', '.'])
    for (const entity of [
      'group_vars/all',
      ...groups.map(({ name }) => `group_vars/${name}`),
      'host_vars/db1',
      'host_vars/web02.example.com',
    ])
      for (const suffix of ['.yml', '.yaml', '/a.yml', '/b/c'])
        if (isChosen(15)) files[`${directory}/${entity}${suffix}`] = stringify(createVariables(20));
  files[Object.keys(layout.files)[0]!.replace(/[^/]+$/, 'group_vars/all/0.yml')] = 'login: everyone\nnumber: 2999\n';

  const formatSection = (values: Record<string, unknown>) =>
    Object.entries(values)
      .map(([key, value]) => `${key}${pick([' = ', ': '])}${value} ; comment\n`)
      .join('');
  const configPath = pick(['ansible.cfg', 'config/custom.cfg', '../.ansible.cfg']);
  const isInventoryInConfig = configPath === 'ansible.cfg' && isChosen(50);
  files[configPath] = `[defaults]\n${formatSection({
    ...choose<unknown>(50, {
      remote_user: () => 'configured',
      remote_port: () => 2300,
      private_key_file: () => pick(['keys/configured', '~/configured']),
      host_key_checking: generators.boolean,
      timeout: () => 70,
    }),
    ...(isInventoryInConfig && { inventory: layout.sources.join(',') }),
  })}[ssh_connection]\n${formatSection(
    choose<unknown>(30, {
      ssh_args: () => pick(['', '-o ControlPersist=5m', '-F ssh.cfg']),
      ssh_common_args: () => '-o Compression=no',
      control_path: () => '%(directory)s/%%h-%%r',
      timeout: () => 71,
      host_key_checking: generators.boolean,
    }),
  )}[privilege_escalation]\n${formatSection(choose<unknown>(30, { become: generators.boolean, become_user: () => 'configured' }))}`;
  const env = {
    LOGIN_NAME: 'exported',
    ANSIBLE_SSH_TIMEOUT: '74',
    ...(configPath.startsWith('config/') && { ANSIBLE_CONFIG: configPath }),
    ...choose(25, {
      ANSIBLE_REMOTE_USER: () => 'environment',
      ANSIBLE_REMOTE_PORT: () => '2400',
      ANSIBLE_PRIVATE_KEY_FILE: () => 'keys/environment',
      ANSIBLE_HOST_KEY_CHECKING: () => pick(['False', '1']),
      ANSIBLE_TIMEOUT: () => '72',
      ANSIBLE_SSH_COMMON_ARGS: () => '-4',
      ANSIBLE_SSH_ARGS: () => '-o ControlPersist=1m',
    }),
  };
  const flags = Object.values(
    choose(35, {
      user: () => pick([['-u', 'flag'], ['--user=flag'], ['-uflag']]),
      key: () => [pick(['--private-key', '--key-file', '--private']), 'keys/flag'],
      timeout: () => ['-T', '73'],
      common: () => ['--ssh-common-args', '-E errors.log'],
      extra: () => ['--ssh-extra-args=-6'],
      become: () => ['-bD'],
      pairs: () => ['-e', `login=extra ansible_ssh_extra_args='-o LogLevel=ERROR'`],
      json: () => ['-e', JSON.stringify(createVariables(8))],
      file: () => ['-e', '@extra.yml'],
      limit: () => ['--limit', pick(['all:!db2', 'web,db'])],
    }),
  ).flat();
  const keywords = () =>
    choose<unknown>(40, {
      remote_user: () => `keyword${++counter}`,
      port: () => 2000 + ++counter,
      become: generators.boolean,
    });
  files['extra.yml'] = stringify(createVariables(8));
  files['plays/vars/common.yml'] = stringify(createVariables(8));
  files['plays/roles/base/defaults/main.yml'] = stringify(createVariables(30));
  files['plays/roles/base/vars/main.yml'] = stringify(createVariables(5));
  files['plays/roles/base/tasks/main.yml'] = stringify([
    { raw: MARKER_COMMAND, vars: createVariables(5), ...choose(30, { remote_user: () => 'task' }) },
  ]);
  files['plays/site.yml'] = stringify([
    {
      hosts: 'all',
      gather_facts: false,
      ...keywords(),
      vars: createVariables(8),
      vars_files: ['common.yml'],
      roles: ['base'],
    },
  ]);
  const command =
    seed % 3 === 0 ? ['ansible', 'all', '-m', 'raw', '-a', MARKER_COMMAND] : ['ansible-playbook', 'plays/site.yml'];
  return {
    files,
    env,
    argv: [...command, ...(isInventoryInConfig ? [] : layout.sources.flatMap((source) => ['-i', source])), ...flags],
  };
}

function predictConnections({ plays: [play], getHostSettings }: AnsibleRun) {
  return Object.fromEntries(
    (play!.hosts as string[]).map((name) => {
      const { sshArguments, become, becomeUser } = getHostSettings(name, { play });
      return [
        name,
        { sshArguments, becomeUser: getKnownValue(become)!.value ? getKnownValue(becomeUser)!.value : undefined },
      ];
    }),
  );
}

function parseRecords(records: string[][]) {
  return Object.fromEntries(
    records.map((words) => [
      /marker=(.*)=/.exec(words.at(-1)!)![1],
      {
        sshArguments: words.slice(0, -1).filter((word) => word !== '-tt'),
        becomeUser: /^sudo .* -u (\S+)/.exec(words.at(-1)!)?.[1],
      },
    ]),
  );
}

test.each(SEEDS)('derives the ssh arguments and become user of ansible-core for seed %i', (seed) => {
  const { files, env, argv } = generateVariant(seed);
  const project = createProject(files, env);
  const { stdout, stderr } = project.run(argv);
  const records = project.readRecords();
  expect(records.length, stdout + stderr).toBeGreaterThan(5);
  expect(predictConnections(project.load(argv)), stdout + stderr).toEqual(parseRecords(records));
});

test('derives the arguments of ansible-core for empty, null and unrendered values', () => {
  const assignments = [
    'ansible_host=',
    'ansible_user=',
    'ansible_private_key_file=',
    'ansible_password=',
    'ansible_ssh_args=',
    'ansible_host=None ansible_user=None',
    'ansible_user=a ansible_ssh_user=None',
    'ansible_user=1000',
    'ansible_host_key_checking=maybe',
  ];
  const project = createProject({
    hosts: `${assignments.map((text, index) => `host${index} ${text}`).join('\n')}\n[g]\ncomment\n[g:vars]\nansible_user=ubuntu # text\nansible_port=2200 # comment\n[all:vars]\nx=value\n`,
    'ansible.cfg':
      '[defaults]\nremote_user={{ x }}\nprivate_key_file=keys/{{ x }}\n[ssh_connection]\nssh_args=-F {{x}}\n',
  });
  const argv = ['ansible', 'all', '-i', 'hosts', '-m', 'raw', '-a', MARKER_COMMAND, '--ssh-common-args=-J {{ x }}'];
  project.run(argv);
  expect(predictConnections(project.load(argv))).toEqual(parseRecords(project.readRecords()));
});

test('derives the same settings from the output of ansible-inventory --list', () => {
  const project = createProject(generateVariant(4).files);
  const listing = project.run(['ansible-inventory', '-i', 'inventory/hosts', '--playbook-dir', '.', '--list']);
  writeFileSync(join(project.cwd, 'inventory/listing.json'), listing.stdout);
  const predict = (source: string) => predictConnections(project.load(['ansible', 'all', '-i', source]));
  expect(Object.keys(predict('inventory/hosts'))).toHaveLength(10);
  expect(JSON.stringify(predict('inventory/listing.json'), null, 1).split('\n').sort()).toEqual(
    JSON.stringify(predict('inventory/hosts'), null, 1).split('\n').sort(),
  );
});

test('selects the hosts that ansible-core selects', () => {
  const patterns = [
    'all',
    '*',
    'web',
    'web:db',
    'region:!web',
    'region:&db',
    '!db',
    'web*',
    '*.example.com',
    'db?',
    'web[0]',
    'web[-1]',
    'web[1:3]',
    'web[2:]',
    '~(web|db)0?[12]',
    'db1,cache',
    'db, !db1',
    'zone:&web:!app-a',
    'ungrouped',
    'listed',
    '2001:db8::1',
    'localhost',
    'absent',
    'app-[ab]',
    '192.0.2.*',
  ];
  const project = createProject({
    ...generateVariant(4).files,
    'list.yml': stringify(patterns.map((hosts) => ({ hosts }))),
  });
  const argv = ['ansible-playbook', 'list.yml', '-i', 'inventory/hosts', '-i', 'listed:22, db1,', '--list-hosts'];
  const expectedHosts = project
    .run(argv)
    .stdout.split(/hosts \(\d+\):/)
    .slice(1)
    .map((text) => (text.match(/(?<=^ {6})\S+$/gm) ?? []).sort());
  expect(project.load(argv).plays.map(({ hosts }, index) => [patterns[index], (hosts as string[]).toSorted()])).toEqual(
    patterns.map((pattern, index) => [pattern, expectedHosts[index]]),
  );
});

test.each(['--tags=one', '--tags=tagged', '--skip-tags=one,always'])(
  'connects in the plays that ansible-core runs with %s',
  (flag) => {
    const variants = [{}, { tags: 'one' }, { tags: ['two', 'never'] }, { tags: 'one, never' }, { tags: 'always' }];
    const plays = variants.flatMap((tags) => [
      { gather_facts: true, ...tags },
      { gather_facts: false, tasks: [{ raw: 'true', ...tags }] },
    ]);
    const hostNames = plays.map((_, index) => `host${index}`);
    const project = createProject({
      'site.yml': stringify(
        plays.map((play, index) => ({
          hosts: hostNames[index],
          ignore_errors: true,
          ignore_unreachable: true,
          ...play,
        })),
      ),
    });
    const argv = ['ansible-playbook', 'site.yml', '-i', hostNames.join(','), flag];
    project.run(argv);
    const connectedHosts = new Set(project.readRecords().map((words) => words.at(-2)));
    expect(project.load(argv).plays.map(({ connects }) => connects)).toEqual(
      hostNames.map((name) => connectedHosts.has(name)),
    );
  },
);

test('derives the Python interpreter and the temporary directory of ansible-core', () => {
  const project = createProject(
    {
      hosts:
        'a ansible_pipelining=true\nb ansible_pipelining=true ansible_python_interpreter=/opt/host/python\nc\nd ansible_remote_tmp=/var/host\n',
      'ansible.cfg': '[defaults]\ninterpreter_python = /opt/config/python\nremote_tmp = /var/config\n',
    },
    { ANSIBLE_REMOTE_TMP: '/var/environment' },
  );
  const argv = ['ansible', 'all', '-i', 'hosts', '-m', 'ping'];
  project.run(argv);
  const { getHostSettings } = project.load(argv);
  const records = project.readRecords();
  for (const [name, setting] of [
    ['a', 'pythonInterpreter'],
    ['b', 'pythonInterpreter'],
    ['c', 'remoteTmp'],
    ['d', 'remoteTmp'],
  ] as const)
    expect(records.find((words) => words.at(-2) === name)!.at(-1)).toContain(
      getKnownValue(getHostSettings(name)[setting])!.value,
    );
});

test('keeps the hosts that ansible-core keeps from invalid sources', () => {
  const files = {
    'inventory/bare-word': 'a1\na2 ansible_user\na3\n',
    'inventory/bom': '\uFEFF[b]\nb1\n',
    'inventory/children': '[c:children]\nundefined\n[c]\nc1\n',
    'inventory/list.yml': 'd:\n  hosts:\n    - d1\n',
    'inventory/quote': 'e1\ne2 ansible_user="x\n',
    'inventory/range': 'f1\nf[01:100]\n',
    'inventory/section': '[g]\ng1\n[my group]\ng2\n',
    'inventory/valid.yml': '[h]\nh1\n',
    'inventory/vars': 'i1\n[undeclared:vars]\nx=1\n',
  };
  const project = createProject(files);
  const argv = ['ansible', '*', '-i', 'inventory', '-i', '192.0.2.1', '--list-hosts'];
  const { stdout, stderr } = project.run(argv);
  const run = project.load(argv);
  expect(run.hostNames.toSorted()).toEqual(stdout.match(/(?<=^ {4})\S+$/gm)!.sort());
  expect(run.issues.map(({ source }) => source)).toEqual(
    [...stderr.replace(/\s+/g, ' ').matchAll(/Unable to parse \S+\/project\/(\S+) as/g)]
      .map(([, source]) => source)
      .filter((source) => source !== 'inventory'),
  );
});
