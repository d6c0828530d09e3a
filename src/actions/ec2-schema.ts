import type { Ec2Operation } from '../model/ec2-api.ts';
import { createEc2Command } from '../sources/aws/index.ts';

/** The index of the response in the AWS SDK's schema of an operation. */
const RESPONSE_INDEX = 5;

/** Returns the AWS SDK's schema of the response to `operation`, from which the demo's EC2 endpoint writes its XML. */
export function getResponseSchema(operation: Ec2Operation): unknown {
  return (createEc2Command(operation, {}).schema as unknown[])[RESPONSE_INDEX];
}
