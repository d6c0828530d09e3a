/** The words with which messages refer to a provisioning tool, its arguments and its errors. */
export interface ToolTerms {
  name: string;
  /** The noun for one run of the tool. */
  run: string;
  shellProvisioner: string;
  hostArgument: string;
  /** The argument for a jump host, with its article. */
  bastion: string;
  privateKeyArgument: string;
  keyPairArgument: string;
  /** The argument for the login user, if a fix has no code that names it. */
  userArgument?: string;
  /** The block that has the login settings. */
  loginBlock: string;
  /** The mode of an uploaded file, as a phrase that follows its name. */
  uploadMode: string;
  /** The tool's error when the host drops the connection during a script. */
  disconnectError: string;
  /** The provisioner argument that tolerates a dropped connection, if the tool has one. */
  disconnectArgument?: string;
  /** The provisioner argument that passes values to a script, if the tool has one. */
  environmentArgument?: string;
  /** The provisioner argument that selects the shell of inline commands, if the tool has one. */
  shebangArgument?: string;
}

/** The default, for evidence that has no terms of its own. */
export const TERRAFORM_TERMS: ToolTerms = {
  name: 'Terraform',
  run: 'apply',
  shellProvisioner: 'remote-exec',
  hostArgument: 'host',
  bastion: 'a bastion_host',
  privateKeyArgument: 'private_key',
  keyPairArgument: 'key_name',
  loginBlock: 'connection block',
  uploadMode: 'with mode 0644, regardless of its local mode',
  disconnectError: 'remote command exited without exit status or exit signal',
};
