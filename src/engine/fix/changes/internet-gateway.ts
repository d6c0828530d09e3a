import type { ApiCall } from '../../../model/api-call.ts';
import { NEW_INTERNET_GATEWAY } from '../../../model/change.ts';
import type { ChangeDefinition } from './definition.ts';
import { activateRoutes, putItem } from './network-updates.ts';

export const NEW_GATEWAY_RESULT = { variable: 'gateway' };

export const createInternetGateway: ChangeDefinition<'create-internet-gateway'> = {
  getResourceId: ({ vpcId }) => vpcId,
  simulate: (network, { vpcId }) =>
    putItem(network, 'internetGateways', NEW_INTERNET_GATEWAY, { id: NEW_INTERNET_GATEWAY, vpcId }),
  listCalls: ({ vpcId }): ApiCall[] => [
    {
      operation: 'CreateInternetGateway',
      input: {},
      result: { ...NEW_GATEWAY_RESULT, query: 'InternetGateway.InternetGatewayId' },
    },
    { operation: 'AttachInternetGateway', input: { InternetGatewayId: NEW_GATEWAY_RESULT, VpcId: vpcId } },
  ],
  listUndoCalls: ({ vpcId }): ApiCall[] => [
    { operation: 'DetachInternetGateway', input: { InternetGatewayId: NEW_GATEWAY_RESULT, VpcId: vpcId } },
    { operation: 'DeleteInternetGateway', input: { InternetGatewayId: NEW_GATEWAY_RESULT } },
  ],
  formatHcl: ({ vpcId }, writer) =>
    writer.formatResource('aws_internet_gateway', 'ssh', { vpc_id: writer.formatReference(vpcId, 'vpc_id') }),
};

export const attachInternetGateway: ChangeDefinition<'attach-internet-gateway'> = {
  getResourceId: ({ gatewayId }) => gatewayId,
  simulate: (network, { gatewayId, vpcId }) =>
    activateRoutes(putItem(network, 'internetGateways', gatewayId, { id: gatewayId, vpcId }), gatewayId),
  listCalls: ({ gatewayId, vpcId }): ApiCall[] => [
    { operation: 'AttachInternetGateway', input: { InternetGatewayId: gatewayId, VpcId: vpcId } },
  ],
  listUndoCalls: ({ gatewayId, vpcId }): ApiCall[] => [
    { operation: 'DetachInternetGateway', input: { InternetGatewayId: gatewayId, VpcId: vpcId } },
  ],
  formatHcl(change, writer): string {
    const vpc = { vpc_id: writer.formatReference(change.vpcId, 'vpc_id') };
    if (writer.usesInlineRules) return writer.formatArgument('vpc_id', vpc.vpc_id);
    const gateway = { internet_gateway_id: writer.formatReference(change.gatewayId, 'gateway_id') };
    return writer.formatResource('aws_internet_gateway_attachment', 'ssh', { ...gateway, ...vpc });
  },
};
