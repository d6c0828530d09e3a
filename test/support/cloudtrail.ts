import { randomUUID } from 'node:crypto';
import { formatIsoTime } from '../../src/util/iso-time.ts';

export const ACCESS_KEY_ID = 'ASIAEXAMPLEEXAMPLE00';

/** Builds a CloudTrail record of a successful EC2 call by `ops/deploy` with Terraform. */
export function buildRecord(time: number, eventName: string, request: object, response: object = {}, fields = {}) {
  return {
    eventID: randomUUID(),
    eventTime: formatIsoTime(time),
    eventSource: 'ec2.amazonaws.com',
    eventName,
    userIdentity: { arn: 'arn:aws:sts::123456789012:assumed-role/ops/deploy', accessKeyId: ACCESS_KEY_ID },
    userAgent: 'APN/1.0 HashiCorp/1.0 Terraform/1.15.5 terraform-provider-aws/6.46.0 aws-sdk-go-v2/1.30',
    requestParameters: request,
    responseElements: { _return: true, ...response },
    ...fields,
  };
}

export function buildPermission(groupId: string, cidrIp: string, port = 22): object {
  const item = { ipProtocol: 'tcp', fromPort: port, toPort: port, groups: {}, ipRanges: { items: [{ cidrIp }] } };
  return { groupId, ipPermissions: { items: [{ ...item, ipv6Ranges: {}, prefixListIds: {} }] } };
}
