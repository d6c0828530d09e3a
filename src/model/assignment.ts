import type { ProvisionerConnection } from './iac.ts';
import type { ResourceId, SourceLocation } from './network.ts';
import type { TextEdit } from './text-edit.ts';

export type AssignedValue =
  /** Replaces the constant that the argument reads, wherever that is written. */
  | { kind: 'constant'; value: string | boolean }
  | { kind: 'reference'; address: ResourceId; attribute: string }
  /** Reads another attribute of the same object. `names` maps each old attribute to the new one. */
  | { kind: 'attribute-rename'; names: Record<string, string> }
  /** Adds to `depends_on`. */
  | { kind: 'dependencies'; addresses: ResourceId[] };

/** A fix that sets one argument, and has one certain value. */
export interface Assignment {
  resource: ResourceId;
  /** The location of the resource's connection that has the argument. Absent for the resource's own argument. */
  connection?: SourceLocation;
  name: string;
  value: AssignedValue;
}

/** Creates an assignment to the argument `name` of `connection`, unless that is a local command or has no block. */
export function createConnectionAssignment(
  connection: ProvisionerConnection | undefined,
  name: string,
  value: AssignedValue,
): Assignment | undefined {
  if (!connection?.resource || connection.command) return undefined;
  return { resource: connection.resource, connection: connection.location, name, value };
}

/** Converts `assignment` to an edit of its configuration, or returns `undefined` if no edit is safe. */
export type AssignmentEditor = (assignment: Assignment) => TextEdit | undefined;
