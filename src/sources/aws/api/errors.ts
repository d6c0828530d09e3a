import { createMissingFact, type Missing, type Sourced } from '../../../model/fact.ts';
import { formatOrigin, type SettingOrigin } from '../../../model/setting-origin.ts';
import { InputError } from '../../../util/input-error.ts';
import { escapeUnprintable } from '../../../util/text.ts';

/** Long enough for an AWS error message, without the encoded authorization message that can follow it. */
const MAX_DETAIL_LENGTH = 240;

const DENIED = /^(Client\.)?(UnauthorizedOperation|AccessDenied(Exception)?)$/;
const NOT_FOUND = /^(Invalid(?!\w*Token\.)\w+\.(NotFound|Malformed|Unavailable)|NatGatewayNotFound)$/;
const THROTTLED = /^(RequestLimitExceeded|Throttling(Exception)?)$/;
const EXPIRED = /^(RequestExpired|ExpiredToken(Exception)?)$/;
const INVALID = /^(AuthFailure|InvalidClientTokenId|SignatureDoesNotMatch|UnrecognizedClientException)$/;
/** Matches a message that quotes only a filter name. Other AWS messages can quote a value, which may be a secret. */
const BAD_FILTER = /^The filter '[^']*' is invalid/;
const UNTRUSTED = /CERT|SELF_SIGNED|UNABLE_TO_VERIFY/;

export function summarizeAwsError(error: Error): string {
  const line = (error.message || (error as NodeJS.ErrnoException).code || error.name).split('\n')[0] ?? '';
  return escapeUnprintable(line.slice(0, MAX_DETAIL_LENGTH).replace(/[.\s]+$/, ''));
}

/**
 * Checks whether `error` means that an ID or name in `input` does not exist. For a listing call, the same error says
 * nothing about the other resources.
 */
export function isNotFoundError(error: Error, input: object): boolean {
  return NOT_FOUND.test(error.name) && Object.keys(input).some((parameter) => /(Ids?|Names)$/.test(parameter));
}

export function isUnsupportedError(error: Error): boolean {
  return /^(Client\.)?Unsupported(Operation)?$/.test(error.name);
}

export function createThrottledFact(action: string): Missing {
  return createMissingFact(`AWS throttled ${action}`);
}

/** Converts the `error` from the IAM `action` to a missing fact, without quoting any text that may contain a secret. */
export function toMissingFact(action: string, error: Error): Missing {
  if (DENIED.test(error.name)) return { missing: `${action} was denied`, iamAction: action };
  if (THROTTLED.test(error.name)) return createThrottledFact(action);
  if (EXPIRED.test(error.name)) return createMissingFact(`${action} was rejected: the AWS credentials have expired`);
  const status = getHttpStatus(error);
  if (status !== undefined && status < 300)
    return createMissingFact(`${action} returned a response that could not be parsed`);
  if (status !== undefined && /^(Error|Unknown|SyntaxError)/.test(error.name))
    return createMissingFact(`${action} failed (HTTP ${status})`);
  const isMessageSafe = status === undefined || BAD_FILTER.test(error.message);
  return createMissingFact(
    `${action} failed (${isMessageSafe ? summarizeAwsError(error) : escapeUnprintable(error.name)})`,
  );
}

/** Converts `error` to an `InputError` if no later call can succeed either; otherwise returns `undefined`. */
export function toFatalError(
  error: Error,
  requestContext: { credentials: SettingOrigin; region: string; endpoint?: Sourced<string> },
): InputError | undefined {
  if (error instanceof InputError) return error;
  const credentials = `The AWS credentials from ${escapeUnprintable(formatOrigin(requestContext.credentials))}`;
  if (EXPIRED.test(error.name)) {
    return new InputError(
      'expired-credentials',
      `${credentials} have expired, or this machine's clock is wrong: renew them and run again.`,
    );
  }
  if (INVALID.test(error.name) || error.name === 'OptInRequired') {
    return new InputError(
      'bad-credentials',
      `${credentials} were rejected (${error.name}): check that they are current, that ${requestContext.region} is enabled for the account, and that this machine's clock is right.`,
    );
  }
  const { code } = error as NodeJS.ErrnoException;
  if (code === undefined || getHttpStatus(error) !== undefined) return undefined;
  const suggestion = UNTRUSTED.test(code)
    ? 'set AWS_CA_BUNDLE to the CA certificate'
    : 'check the region, the network and HTTPS_PROXY';
  const { endpoint, region } = requestContext;
  const endpointName = endpoint
    ? `the EC2 endpoint ${new URL(endpoint.value).host} from ${formatOrigin(endpoint.origin)}`
    : `EC2 in ${region}`;
  return new InputError(
    'aws-unreachable',
    `Could not reach ${escapeUnprintable(endpointName)} (${summarizeAwsError(error)}): ${suggestion}.`,
  );
}

function getHttpStatus(error: Error): number | undefined {
  return (error as { $metadata?: { httpStatusCode?: number } }).$metadata?.httpStatusCode;
}
