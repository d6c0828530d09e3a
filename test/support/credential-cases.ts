import { createHash, generateKeyPairSync } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { LOOPBACK, listenOnLoopback } from '../../src/cli/demo/loopback.ts';
import { createScratchDirectory } from './cli.ts';

/** `$HOME` in a file or a variable is replaced with the case's home directory. */
export interface CredentialSetup {
  config?: string;
  credentials?: string;
  env?: Record<string, string | undefined>;
  /** The value of --profile. */
  profile?: string;
  /** The state of the cached SSO and login tokens. Defaults to `valid`. */
  session?: 'valid' | 'refreshable' | 'expired' | 'absent';
}

interface CredentialCase extends CredentialSetup {
  name: string;
  /** The access key that signs the request, or null if no request is sent. */
  expected: { cli: string | null; terraform?: string | null };
}

const ROLE_ARN = 'arn:aws:iam::123456789012:role/deploy';
const LOGIN_SESSION = 'arn:aws:iam::123456789012:user/me';
const START_URL = 'https://sso.invalid/start';
const SSO_PORTAL = `sso_start_url = ${START_URL}\nsso_region = eu-west-1\n`;
const SSO_ROLE = 'sso_account_id = 123456789012\nsso_role_name = admin\n';
export const SSO_SETTINGS = SSO_PORTAL + SSO_ROLE;
export const LOGIN_SETTING = `login_session = ${LOGIN_SESSION}\n`;
const PROCESS_SETTING = 'credential_process = /bin/cat $HOME/process.json\n';
const ROLE_SETTING = `role_arn = ${ROLE_ARN}\n`;
const formatKeys = (key: string) => `aws_access_key_id = ${key}\naws_secret_access_key = secret\n`;
const CONFIG_KEYS = formatKeys('CONFIG');
const FILE_KEYS = formatKeys('FILE');
const ENV_KEYS = { AWS_ACCESS_KEY_ID: 'ENV', AWS_SECRET_ACCESS_KEY: 'secret' };
const ENV_WEB_IDENTITY = { AWS_WEB_IDENTITY_TOKEN_FILE: '$HOME/token', AWS_ROLE_ARN: ROLE_ARN };

export const CREDENTIAL_CASES: CredentialCase[] = [
  {
    name: 'environment keys and AWS_PROFILE',
    credentials: `[dev]\n${FILE_KEYS}`,
    env: { ...ENV_KEYS, AWS_PROFILE: 'dev' },
    expected: { cli: 'ENV', terraform: 'ENV' },
  },
  {
    name: 'environment keys and --profile',
    credentials: `[dev]\n${FILE_KEYS}`,
    env: ENV_KEYS,
    profile: 'dev',
    expected: { cli: 'FILE', terraform: 'FILE' },
  },
  {
    name: 'keys in both files',
    config: `[default]\n${CONFIG_KEYS}`,
    credentials: `[default]\n${FILE_KEYS}`,
    expected: { cli: 'FILE', terraform: 'FILE' },
  },
  {
    name: 'SSO and stale keys',
    config: `[default]\n${SSO_SETTINGS}`,
    credentials: `[default]\n${FILE_KEYS}`,
    expected: { cli: 'SSO', terraform: 'FILE' },
  },
  {
    name: 'SSO and a process',
    config: `[default]\n${SSO_SETTINGS}${PROCESS_SETTING}`,
    expected: { cli: 'SSO', terraform: 'SSO' },
  },
  {
    name: 'expired SSO and keys',
    config: `[default]\n${SSO_SETTINGS}${CONFIG_KEYS}`,
    session: 'expired',
    expected: { cli: null, terraform: 'CONFIG' },
  },
  {
    name: 'an sso-session with a space in its name',
    config: `[default]\nsso_session = my org\n${SSO_ROLE}[sso-session 'my org']\n${SSO_PORTAL}`,
    expected: { cli: 'SSO' },
  },
  {
    name: 'an SSO portal without a role, and a process',
    config: `[default]\n${SSO_PORTAL}${PROCESS_SETTING}`,
    expected: { cli: 'PROCESS', terraform: null },
  },
  {
    name: 'a process and keys in the config file',
    config: `[default]\n${CONFIG_KEYS}${PROCESS_SETTING}`,
    expected: { cli: 'PROCESS', terraform: 'CONFIG' },
  },
  {
    name: 'a process and keys in the credentials file',
    config: `[default]\n${PROCESS_SETTING}`,
    credentials: `[default]\n${FILE_KEYS}`,
    expected: { cli: 'FILE', terraform: 'FILE' },
  },
  {
    name: 'a process that fails, and keys',
    config: `[default]\n${CONFIG_KEYS}credential_process = /bin/false\n`,
    expected: { cli: null, terraform: 'CONFIG' },
  },
  {
    name: 'a login session and a process',
    config: `[default]\n${PROCESS_SETTING}${LOGIN_SETTING}`,
    expected: { cli: 'LOGIN', terraform: 'LOGIN' },
  },
  {
    name: 'a login session and keys',
    config: `[default]\n${LOGIN_SETTING}`,
    credentials: `[default]\n${FILE_KEYS}`,
    expected: { cli: 'FILE', terraform: 'FILE' },
  },
  {
    name: 'a login session that needs a refresh',
    config: `[default]\n${LOGIN_SETTING}`,
    session: 'refreshable',
    expected: { cli: 'REFRESHED' },
  },
  {
    name: 'a role whose source has SSO and keys',
    config: `[default]\n${ROLE_SETTING}source_profile = dev\n[profile dev]\n${SSO_SETTINGS}`,
    credentials: `[dev]\n${FILE_KEYS}`,
    expected: { cli: 'ROLE-SSO', terraform: 'ROLE-FILE' },
  },
  {
    name: 'a role that is its own source',
    config: `[default]\n${ROLE_SETTING}source_profile = default\n${CONFIG_KEYS}`,
    expected: { cli: 'ROLE-CONFIG', terraform: 'ROLE-CONFIG' },
  },
  {
    name: 'a role with keys and no source_profile',
    config: `[default]\n${ROLE_SETTING}${CONFIG_KEYS}`,
    expected: { cli: null, terraform: 'ROLE-CONFIG' },
  },
  {
    name: 'a chain of roles',
    config: `[default]\n${ROLE_SETTING}source_profile = a\n[profile a]\n${ROLE_SETTING}source_profile = b\n[profile b]\n${PROCESS_SETTING}`,
    expected: { cli: 'ROLE-ROLE-PROCESS', terraform: 'ROLE-ROLE-PROCESS' },
  },
  {
    name: 'a cycle of roles',
    config: `[default]\n${ROLE_SETTING}source_profile = a\n[profile a]\n${ROLE_SETTING}source_profile = default\n`,
    expected: { cli: null },
  },
  {
    name: 'a role from credential_source',
    config: `[profile dev]\n${ROLE_SETTING}credential_source = Environment\n`,
    env: ENV_KEYS,
    profile: 'dev',
    expected: { cli: 'ROLE-ENV', terraform: 'ROLE-ENV' },
  },
  {
    name: 'a web identity and keys in the profile',
    config: `[default]\n${ROLE_SETTING}web_identity_token_file = $HOME/token\n${CONFIG_KEYS}`,
    expected: { cli: 'WEB', terraform: 'ROLE-CONFIG' },
  },
  {
    name: 'a web identity in the environment, and keys',
    credentials: `[default]\n${FILE_KEYS}`,
    env: ENV_WEB_IDENTITY,
    expected: { cli: 'WEB', terraform: 'WEB' },
  },
  {
    name: 'a web identity in the environment, and a role',
    config: `[default]\n${ROLE_SETTING}source_profile = dev\n[profile dev]\n${CONFIG_KEYS}`,
    env: ENV_WEB_IDENTITY,
    expected: { cli: 'ROLE-CONFIG', terraform: 'WEB' },
  },
  {
    name: 'a quoted name with a space',
    config: `[profile "my dev"]\n${CONFIG_KEYS}`,
    profile: 'my dev',
    expected: { cli: 'CONFIG' },
  },
  {
    name: 'a name with parentheses',
    config: `[profile dev(eu)]\n${PROCESS_SETTING}`,
    profile: 'dev(eu)',
    expected: { cli: 'PROCESS', terraform: 'PROCESS' },
  },
  {
    name: 'a name with a space in the credentials file',
    credentials: `[my dev]\n${FILE_KEYS}`,
    profile: 'my dev',
    expected: { cli: 'FILE', terraform: 'FILE' },
  },
  {
    name: 'upper-case keys, colons and CRLF',
    credentials: '[default] ; comment\r\nAWS_ACCESS_KEY_ID: FILE\r\nAWS_SECRET_ACCESS_KEY:secret\r\n',
    expected: { cli: 'FILE', terraform: 'FILE' },
  },
  {
    name: 'indented and nested settings',
    config: `[default]\n  aws_access_key_id = CONFIG\n  s3 =\n    aws_access_key_id = NESTED\n  aws_secret_access_key = secret\n`,
    expected: { cli: 'CONFIG' },
  },
  {
    name: 'a command on two lines',
    config: '[default]\ncredential_process = /bin/cat\n  $HOME/process.json\n',
    expected: { cli: 'PROCESS' },
  },
  {
    name: 'a DEFAULT section',
    credentials: `[DEFAULT]\n${FILE_KEYS}[dev]\n`,
    profile: 'dev',
    expected: { cli: 'FILE' },
  },
  {
    name: 'a key whose secret is in the other file',
    config: '[default]\naws_secret_access_key = secret\n',
    credentials: '[default]\naws_access_key_id = FILE\n',
    expected: { cli: null, terraform: null },
  },
];

const FUTURE_TIMESTAMP = '2099-01-01T00:00:00Z';
const computeHash = (algorithm: string, value: string) => createHash(algorithm).update(value).digest('hex');

function buildTokenCaches(session: CredentialSetup['session']): Record<string, string> {
  if (session === 'absent') return {};
  const expiresAt = session === 'valid' ? FUTURE_TIMESTAMP : '2020-01-01T00:00:00Z';
  const ssoToken = JSON.stringify({ accessToken: 'token', expiresAt });
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const loginToken = JSON.stringify({
    accessToken: {
      accessKeyId: 'LOGIN',
      secretAccessKey: 'secret',
      sessionToken: 'token',
      accountId: '123456789012',
      expiresAt,
    },
    tokenType: 'aws_sigv4',
    clientId: 'arn:aws:signin:::devtools/same-device',
    refreshToken: 'token',
    idToken: 'token',
    dpopKey: privateKey.export({ type: 'sec1', format: 'pem' }),
  });
  return {
    [`.aws/sso/cache/${computeHash('sha1', START_URL)}.json`]: ssoToken,
    [`.aws/sso/cache/${computeHash('sha1', 'my org')}.json`]: ssoToken,
    [`.aws/login/cache/${computeHash('sha256', LOGIN_SESSION)}.json`]: loginToken,
  };
}

/**
 * Writes the files of `setup` to a new home directory, and serves STS, SSO and sign-in on loopback.
 * Any other request is denied, and its access key is added to `accessKeys`.
 */
export async function setUpCredentials({ config = '', credentials = '', env, session = 'valid' }: CredentialSetup) {
  const HOME = createScratchDirectory();
  const files = {
    '.aws/config': config,
    '.aws/credentials': credentials,
    token: 'web-identity-token',
    'process.json': JSON.stringify({ Version: 1, AccessKeyId: 'PROCESS', SecretAccessKey: 'secret' }),
    ...buildTokenCaches(session),
  };
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(HOME, path)), { recursive: true });
    writeFileSync(join(HOME, path), content.replaceAll('$HOME', HOME));
  }

  const accessKeys = new Set<string | undefined>();
  const assumeRoleRequests: URLSearchParams[] = [];
  const server = createServer(async (request, response) => {
    const parameters = new URLSearchParams(await text(request));
    const action = parameters.get('Action');
    const accessKey = /Credential=([^/]+)/.exec(request.headers.authorization ?? '')?.[1];
    const secrets = { secretAccessKey: 'secret', sessionToken: 'token' };
    if (action?.startsWith('AssumeRole')) {
      assumeRoleRequests.push(parameters);
      const issuedKey = action === 'AssumeRole' ? `ROLE-${accessKey}` : 'WEB';
      response.end(
        `<${action}Response><${action}Result><Credentials><AccessKeyId>${issuedKey}</AccessKeyId><SecretAccessKey>secret</SecretAccessKey><SessionToken>token</SessionToken><Expiration>${FUTURE_TIMESTAMP}</Expiration></Credentials></${action}Result></${action}Response>`,
      );
    } else if (request.url?.startsWith('/federation/credentials')) {
      response.end(
        JSON.stringify({
          roleCredentials: { accessKeyId: 'SSO', ...secrets, expiration: Date.parse(FUTURE_TIMESTAMP) },
        }),
      );
    } else if (request.url === '/v1/token' && session === 'expired') {
      response.writeHead(401, { 'x-amzn-errortype': 'AccessDeniedException' });
      response.end(JSON.stringify({ error: 'TOKEN_EXPIRED', message: 'The refresh token has expired.' }));
    } else if (request.url === '/v1/token') {
      const accessToken = { accessKeyId: 'REFRESHED', ...secrets };
      response.end(JSON.stringify({ accessToken, tokenType: 'aws_sigv4', expiresIn: 900, refreshToken: 'token' }));
    } else {
      accessKeys.add(accessKey);
      response.writeHead(401).end('<Response><Errors><Error><Code>AuthFailure</Code></Error></Errors></Response>');
    }
  });
  const { port, close } = await listenOnLoopback(server);
  const variables = Object.entries(env ?? {}).map(([name, value]) => [name, value?.replace('$HOME', HOME)] as const);
  return {
    accessKeys,
    assumeRoleRequests,
    close,
    env: {
      AWS_ACCESS_KEY_ID: undefined,
      AWS_SECRET_ACCESS_KEY: undefined,
      AWS_ENDPOINT_URL: `http://${LOOPBACK}:${port}`,
      ...Object.fromEntries(variables),
      HOME,
    },
  };
}
