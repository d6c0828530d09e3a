/**
 * The structure that the Terraform language defines for a body. JSON syntax alone cannot distinguish a block from an
 * object, or a reference from a string.
 */
export interface BodySchema {
  /** The block types allowed in this body. */
  blocks?: Record<string, BodySchema>;
  labelCount?: number;
  /** Arguments whose strings are expressions. */
  expressions?: string[];
  /** Arguments whose strings are plain text, not templates. */
  literals?: string[] | 'all';
}

/** The body of a block that a provider defines. */
export const PROVIDER_DEFINED_SCHEMA: BodySchema = { blocks: {} };
const DYNAMIC: BodySchema = { labelCount: 1, expressions: ['iterator'], blocks: { content: PROVIDER_DEFINED_SCHEMA } };
PROVIDER_DEFINED_SCHEMA.blocks = { dynamic: DYNAMIC };

const CONDITIONS = { precondition: {}, postcondition: {} };
const PROVISIONING = {
  connection: {},
  provisioner: { labelCount: 1, expressions: ['when', 'on_failure'], blocks: { connection: {} } },
  lifecycle: { expressions: ['ignore_changes', 'replace_triggered_by'], blocks: CONDITIONS },
};
const RESOURCE: BodySchema = {
  labelCount: 2,
  expressions: ['depends_on', 'provider'],
  blocks: { ...PROVISIONING, dynamic: DYNAMIC },
};

export const CONFIGURATION_FILE_SCHEMA: BodySchema = {
  blocks: {
    terraform: {
      literals: 'all',
      blocks: {
        required_providers: { literals: 'all' },
        backend: { labelCount: 1, literals: 'all', blocks: { workspaces: {} } },
        cloud: { blocks: { workspaces: {} } },
        provider_meta: { labelCount: 1 },
      },
    },
    provider: { ...PROVIDER_DEFINED_SCHEMA, labelCount: 1, literals: ['alias', 'version'] },
    variable: {
      labelCount: 1,
      expressions: ['type'],
      literals: ['default', 'description'],
      blocks: { validation: {} },
    },
    locals: {},
    output: { labelCount: 1, expressions: ['depends_on'], literals: ['description'], blocks: CONDITIONS },
    module: { labelCount: 1, expressions: ['depends_on', 'providers'] },
    resource: RESOURCE,
    data: RESOURCE,
    ephemeral: RESOURCE,
    action: RESOURCE,
    moved: { expressions: ['from', 'to'] },
    import: { expressions: ['to', 'provider'] },
    removed: { expressions: ['from'], blocks: PROVISIONING },
    check: { labelCount: 1, blocks: { data: RESOURCE, assert: {} } },
  },
};

export const VARIABLES_FILE_SCHEMA: BodySchema = { literals: 'all' };
