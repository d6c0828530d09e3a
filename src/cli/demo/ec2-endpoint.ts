import { randomUUID } from 'node:crypto';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { text } from 'node:stream/consumers';
import { DescribeSecurityGroupRulesResult$ } from '@aws-sdk/client-ec2';
import { getResponseSchema } from '../../actions/ec2-schema.ts';
import { ACCOUNT_ID, CALLER_IP, type DemoAccount, REGION } from './account.ts';
import { EC2_ACTIONS } from './ec2-actions.ts';
import { Ec2ApiError } from './ec2-query.ts';
import { decodeRequest } from './ec2-request.ts';
import { REQUEST_INDEX, RESPONSE_INDEX } from './ec2-shapes.ts';
import { WRITE_ACTIONS } from './ec2-writes.ts';
import { formatCallerIdentityXml, formatErrorXml, formatResponseXml } from './ec2-xml.ts';
import { LOOPBACK, listenOnLoopback } from './loopback.ts';

export { Ec2ApiError };

const IP_PATH = '/caller-ip';
const XML_DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>\n';

export interface RecordedEc2Call {
  action: string;
  /** Read from the signature's credential scope, as is `accessKeyId`. */
  region: string;
  accessKeyId: string;
  params: URLSearchParams;
}

export interface Ec2EndpointOptions {
  /** The account's resources by region. They are read on every call, so they can be changed while the endpoint runs. */
  regions: Record<string, Partial<DemoAccount>>;
  /** The response of `SSHWHY_IP_URL`. With `null`, the request fails. */
  callerIp?: string | null;
  /** Limits pages to fewer items than requested, as EC2 may. */
  pageSize?: number;
  /** Runs before each response. It can delay the response, or return an error to send instead. */
  intercept?: (call: RecordedEc2Call) => Ec2ApiError | undefined | Promise<Ec2ApiError | undefined>;
  /** Runs after a call has taken effect, and delays its response. */
  afterCall?: (call: RecordedEc2Call) => unknown;
}

export interface Ec2Endpoint {
  url: string;
  ipUrl: string;
  /** Environment variables that point the SDK, the AWS CLI and sshwhy at this endpoint and its first region. */
  env: Record<string, string>;
  calls: RecordedEc2Call[];
  close(): Promise<void>;
}

export function createUnauthorizedError({ action }: Pick<RecordedEc2Call, 'action'>): Ec2ApiError {
  const message = `You are not authorized to perform this operation. No identity-based policy allows the ec2:${action} action`;
  return new Ec2ApiError('UnauthorizedOperation', message, 403);
}

async function readCall(request: IncomingMessage): Promise<RecordedEc2Call> {
  const params = new URLSearchParams(await text(request));
  const [, accessKeyId, region] = /Credential=([^/]+)\/\d+\/([^/]+)\//.exec(request.headers.authorization ?? '') ?? [];
  if (!accessKeyId || !region) throw new Ec2ApiError('AuthFailure', 'The request is not signed', 401);
  const jsonAction = String(request.headers['x-amz-target'] ?? '').split('.')[1];
  return { action: jsonAction ?? params.get('Action') ?? '', region, accessKeyId, params };
}

function buildResponseXml(call: RecordedEc2Call, options: Ec2EndpointOptions, requestId: string): string {
  const { action, params } = call;
  const account = options.regions[call.region] ?? {};
  if (action === 'GetCallerIdentity') return formatCallerIdentityXml(account.OwnerId ?? ACCOUNT_ID);
  // As in EC2, a dry run checks neither the resources nor duplicates nor quotas.
  if (params.get('DryRun') === 'true') {
    throw new Ec2ApiError('DryRunOperation', 'Request would have succeeded, but DryRun flag is set.', 412);
  }
  const writeAction = WRITE_ACTIONS.get(action);
  if (writeAction) {
    const [schema, apply] = writeAction;
    const result = apply(account, decodeRequest(schema[REQUEST_INDEX], params) as never, action.endsWith('Egress'));
    return formatResponseXml(action, schema[RESPONSE_INDEX], result, requestId);
  }
  if (!Object.hasOwn(EC2_ACTIONS, action)) {
    throw new Ec2ApiError('InvalidAction', `The action ${action} is not valid for this web service.`);
  }
  const operation = action as keyof typeof EC2_ACTIONS;
  const regions = Object.keys(options.regions);
  const result = EC2_ACTIONS[operation]({ account, regions, params, pageSize: options.pageSize ?? Infinity });
  const schema =
    operation === 'DescribeSecurityGroupRules' ? DescribeSecurityGroupRulesResult$ : getResponseSchema(operation);
  return formatResponseXml(action, schema, result, requestId);
}

/** Serves the subset of the EC2 Query API that sshwhy uses, on loopback. Signatures are not verified. */
export async function startEc2Endpoint(options: Ec2EndpointOptions): Promise<Ec2Endpoint> {
  const calls: RecordedEc2Call[] = [];

  async function handleRequest(request: IncomingMessage, response: ServerResponse): Promise<void> {
    if (request.url === IP_PATH) {
      const { callerIp = CALLER_IP } = options;
      response.writeHead(callerIp === null ? 503 : 200).end(`${callerIp ?? 'Unavailable'}\n`);
      return;
    }
    const requestId = randomUUID();
    const sendXml = (status: number, xml: string): void => {
      response.writeHead(status, { 'content-type': 'text/xml;charset=UTF-8' }).end(XML_DECLARATION + xml);
    };
    try {
      const call = await readCall(request);
      calls.push(call);
      const apiError = await options.intercept?.(call);
      if (call.action === 'DescribeInstanceInformation') {
        const { InstanceInformationList = [] } = options.regions[call.region] ?? {};
        const body = apiError ? { __type: apiError.code, message: apiError.message } : { InstanceInformationList };
        response.writeHead(apiError?.status ?? 200).end(JSON.stringify(body));
        return;
      }
      if (apiError) throw apiError;
      const xml = buildResponseXml(call, options, requestId);
      await options.afterCall?.(call);
      sendXml(200, xml);
    } catch (error) {
      const apiError = error instanceof Ec2ApiError ? error : new Ec2ApiError('InternalError', String(error), 500);
      sendXml(apiError.status, formatErrorXml(apiError.code, apiError.message, requestId));
    }
  }

  const { port, close } = await listenOnLoopback(createServer(handleRequest));
  const url = `http://${LOOPBACK}:${port}`;
  const ipUrl = url + IP_PATH;
  const env = {
    AWS_ENDPOINT_URL: url,
    AWS_REGION: Object.keys(options.regions)[0] ?? REGION,
    AWS_ACCESS_KEY_ID: 'demo',
    AWS_SECRET_ACCESS_KEY: 'demo',
    AWS_EC2_METADATA_DISABLED: 'true',
    SSHWHY_IP_URL: ipUrl,
  };
  return { url, ipUrl, env, calls, close };
}
