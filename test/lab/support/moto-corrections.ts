import { createHash } from 'node:crypto';

// Corrects moto's responses where they differ from EC2's. Each correction takes and returns XML with no whitespace
// between elements.

export interface AccountSettings {
  /** The number of seconds by which the timestamps of instances and key pairs are backdated. */
  ageSeconds: number;
  blockPublicAccess: 'off' | 'block-ingress' | 'block-bidirectional';
  /** By instance ID. */
  consoleOutput: Record<string, string>;
}

type MotoCaller = (action: string) => Promise<string>;
type Correction = (xml: string, settings: AccountSettings, callMoto: MotoCaller) => string | Promise<string>;

const getElementText = (xml: string, name: string) => xml.match(`<${name}>(.*?)</${name}>`)?.[1];

/** Response bodies for actions that moto does not implement, or for which it returns fixed text. */
export const STUB_RESPONSES: Record<string, (settings: AccountSettings, query: URLSearchParams) => string> = {
  DescribeVpcBlockPublicAccessOptions: ({ blockPublicAccess }) =>
    `<vpcBlockPublicAccessOptions><state>${blockPublicAccess === 'off' ? 'default-state' : 'update-complete'}</state>` +
    `<internetGatewayBlockMode>${blockPublicAccess}</internetGatewayBlockMode>` +
    '<managedBy>account</managedBy><exclusionsAllowed>allowed</exclusionsAllowed></vpcBlockPublicAccessOptions>',
  DescribeVpcBlockPublicAccessExclusions: () => '<vpcBlockPublicAccessExclusionSet/>',
  DescribeInstanceConnectEndpoints: () => '<instanceConnectEndpointSet/>',
  GetConsoleOutput: ({ consoleOutput }, query) => {
    const id = query.get('InstanceId')!;
    return `<instanceId>${id}</instanceId><output>${Buffer.from(consoleOutput[id] ?? '').toString('base64')}</output>`;
  },
};

// moto allocates Elastic IPs from 127/8, which would route to the caller itself, so they are remapped to 52/8.
const remapElasticIps: Correction = (xml) =>
  xml.replace(/(<(?:publicIp|ipAddress)>|<(?:publicDnsName|dnsName)>(?:ec2|ip)-)127\b/g, (_, prefix) => `${prefix}52`);

export const restoreElasticIps = (query: string) =>
  query.replace(
    /((?:PublicIp[.\d]*|Filter\.\d+\.Value\.\d+)=)52(?=(?:\.\d+){3}(?:&|$))/g,
    (_, prefix) => `${prefix}127`,
  );

// An auto-assigned public IP, which moto allocates from 54.214/16, is owned by "amazon". The account owns only Elastic
// IPs.
const correctIpOwner: Correction = (xml) =>
  xml.replace(/<association>.*?<\/association>/g, (association) =>
    association.includes('<publicIp>54.214.') ? association.replace(/(?<=<ipOwnerId>)\d+/, 'amazon') : association,
  );

// moto omits the association from the interface's primary private IP.
const addPrimaryAssociation: Correction = (xml) =>
  xml.replace(
    /(<association>(?:(?!<association>).)*?<\/association>)(?:(?!<association>).)*?<privateIpAddressesSet><item>(?=<primary>true)/g,
    '$&$1',
  );

const backdateTimestamps: Correction = (xml, { ageSeconds }) =>
  xml.replace(/(?<=<(?:launchTime|attachTime|createTime)>)[^<]+/g, (time) =>
    new Date(Date.parse(time) - ageSeconds * 1000).toISOString(),
  );

const addDefaultDenyRules: Correction = (xml) =>
  xml.replace(/<entrySet>(.*?)<\/entrySet>|<entrySet\/>/g, (_, entries = '') => {
    const buildDenyEntry = (isEgress: boolean) =>
      '<item><ruleNumber>32767</ruleNumber><protocol>-1</protocol><ruleAction>deny</ruleAction>' +
      `<egress>${isEgress}</egress><cidrBlock>0.0.0.0/0</cidrBlock></item>`;
    return `<entrySet>${entries}${entries.includes('>32767</ruleNumber>') ? '' : buildDenyEntry(true) + buildDenyEntry(false)}</entrySet>`;
  });

const PROTOCOLS: Record<string, string> = { all: '-1', icmp: '1', tcp: '6', udp: '17' };
const convertProtocolNames: Correction = (xml) =>
  xml.replace(/(?<=<protocol>)[a-z]+/g, (name) => PROTOCOLS[name] ?? name);

const correctEd25519Fingerprints: Correction = (xml) =>
  xml.replace(/(<publicKey>ssh-ed25519 ([^ <]+).*?<keyFingerprint>)[^<]*/g, (_, prefix, blob) => {
    return prefix + createHash('sha256').update(blob, 'base64').digest('base64');
  });

const markBlackholeRoutes: Correction = async (xml, _, callMoto) => {
  const gateways = (await callMoto('DescribeInternetGateways')).split('<internetGatewayId>');
  return xml.replace(/(<gatewayId>(igw-\w+)<.*?<state>)active/g, (route, prefix, id) =>
    getElementText(gateways.find((gateway) => gateway.startsWith(id)) ?? '', 'vpcId') ? route : `${prefix}blackhole`,
  );
};

const CORRECTIONS_BY_ACTION: Record<string, Correction[]> = {
  CreateNetworkAcl: [addDefaultDenyRules],
  DescribeInstances: [correctIpOwner, backdateTimestamps],
  DescribeKeyPairs: [correctEd25519Fingerprints, backdateTimestamps],
  DescribeNetworkAcls: [addDefaultDenyRules, convertProtocolNames],
  DescribeNetworkInterfaces: [correctIpOwner, addPrimaryAssociation, backdateTimestamps],
  DescribeRouteTables: [markBlackholeRoutes],
};

export async function correctResponse(action: string, xml: string, settings: AccountSettings, callMoto: MotoCaller) {
  let correctedXml = xml;
  for (const correction of [remapElasticIps, ...(CORRECTIONS_BY_ACTION[action] ?? [])]) {
    correctedXml = await correction(correctedXml, settings, callMoto);
  }
  return correctedXml;
}
