import type { AttributeSupplier } from '../configuration.ts';

type ResponseFormatter = (address: string) => string;

const formatPlain: ResponseFormatter = (address) => address;
const formatLine: ResponseFormatter = (address) => `${address}\n`;
const createJsonFormatter =
  (key: string): ResponseFormatter =>
  (address) =>
    JSON.stringify({ [key]: address });

/**
 * Services that return the caller's IPv4 address, by host and path. A response is assumed to end with a newline unless
 * it is known not to. That gives the correct value after `chomp()`, and an unknown result without it.
 */
const IP_LOOKUP_SERVICES: [RegExp, ResponseFormatter][] = [
  [/^checkip\.(amazonaws\.com|global\.api\.aws)$/, formatLine],
  [/^(ipv4\.|www\.)?icanhazip\.com$/, formatLine],
  [
    /^(api(4|64)?\.ipify\.org\/?\?format=json|(ipv4\.)?(ifconfig\.co|ipinfo\.io|myexternalip\.com)\/json)$/,
    createJsonFormatter('ip'),
  ],
  [
    /^(api\.myip\.com|(ipv4\.)?jsonip\.com|ipapi\.co\/json|ip4?\.seeip\.org\/json|api\.seeip\.org\/jsonip)$/,
    createJsonFormatter('ip'),
  ],
  [/^(ipinfo\.io|ifconfig\.io\/all\.json|api\d?\.my-ip\.io\/(v2\/)?ip\.json)$/, createJsonFormatter('ip')],
  [/^ifconfig\.me\/all\.json$/, createJsonFormatter('ip_addr')],
  [/^httpbin\.org\/ip$/, createJsonFormatter('origin')],
  [/^ip-api\.com\/json$/, createJsonFormatter('query')],
  [/^api(4|64)?\.ipify\.org(\/?\?format=text)?$/, formatPlain],
  [/^((ipv4\.)?ifconfig\.me(\/ip)?|(v4\.)?ipinfo\.io\/ip)$/, formatPlain],
  [/^(ipv4\.)?ifconfig\.(co(\/ip)?|io\/ip)$/, formatLine],
  [/^(ipapi\.co\/ip|ipecho\.net\/plain|(ipv4\.)?myexternalip\.com\/raw)$/, formatLine],
  [
    /^((v4\.|4\.)?ident\.me|(ipv4\.)?whatismyip\.akamai\.com|(api|ip4?)\.seeip\.org|api\d?\.my-ip\.io\/ip)$/,
    formatLine,
  ],
  [/^((ipv4\.)?(wtfismyip\.com|myip\.wtf)\/text|api(-ipv4)?\.ip\.sb\/ip)$/, formatLine],
];

function findResponseFormatter(url: string, acceptsJson: boolean): ResponseFormatter | undefined {
  const parsedUrl = URL.parse(url);
  if (!parsedUrl) return undefined;
  const endpoint = `${parsedUrl.hostname}${parsedUrl.pathname.replace(/\/$/, '')}${parsedUrl.search}`;
  if (acceptsJson && endpoint === 'ifconfig.co') return createJsonFormatter('ip');
  return IP_LOOKUP_SERVICES.find(([pattern]) => pattern.test(endpoint))?.[1];
}

/** Creates a supplier that answers a `data "http"` lookup of the caller's IP with `address`. No request is sent. */
export function createCallerIpSupplier(address: string, onUse: () => void): AttributeSupplier {
  return (resource, name) => {
    if (resource.mode !== 'data' || resource.type !== 'http') return undefined;
    if (name !== 'response_body' && name !== 'body') return undefined;
    const url = resource.get('url');
    const acceptsJson = /application\/json/i.test(resource.getSyntax('request_headers')?.source ?? '');
    const formatResponse = typeof url === 'string' ? findResponseFormatter(url, acceptsJson) : undefined;
    if (formatResponse) onUse();
    return formatResponse?.(address);
  };
}
