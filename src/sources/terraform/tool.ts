import type { IacTool } from '../../model/iac.ts';

export const TERRAFORM: IacTool = { displayName: 'Terraform', fixFormat: 'terraform' };
