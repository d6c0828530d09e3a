import { convertToType } from '../values/type-conversion.ts';
import { ANY_LIST, BOOL, createCollectionType, type HclType, NUMBER, STRING } from '../values/types.ts';
import { Unknown } from '../values/value.ts';
import { DATE_FUNCTIONS } from './dates.ts';
import type { BuiltInFunction } from './define.ts';
import { defineFunction, type FunctionTable } from './define.ts';
import { ENCODING_FUNCTIONS } from './encoding.ts';
import { FILE_FUNCTIONS } from './files.ts';
import { FORMAT_FUNCTIONS } from './format.ts';
import { HASH_FUNCTIONS } from './hashes.ts';
import { JSON_FUNCTIONS } from './json.ts';
import { LIST_FUNCTIONS } from './lists.ts';
import { MAP_FUNCTIONS } from './maps.ts';
import { NETWORK_FUNCTIONS } from './network.ts';
import { NUMERIC_FUNCTIONS } from './numeric.ts';
import { REGEX_FUNCTIONS } from './regex.ts';
import { SET_FUNCTIONS } from './sets.ts';
import { STRING_FUNCTIONS } from './strings.ts';
import { YAML_FUNCTIONS } from './yaml.ts';

function defineConversion(type: HclType): BuiltInFunction {
  return defineFunction((value) => convertToType(value, type));
}

function defineAlwaysUnknown(reason: string): BuiltInFunction {
  return () => new Unknown(reason);
}

/** The functions of Terraform and OpenTofu. `evaluateCall` implements those that depend on syntax or sensitivity. */
export const BUILT_IN_FUNCTIONS: FunctionTable = {
  ...DATE_FUNCTIONS,
  ...ENCODING_FUNCTIONS,
  ...FILE_FUNCTIONS,
  ...FORMAT_FUNCTIONS,
  ...HASH_FUNCTIONS,
  ...JSON_FUNCTIONS,
  ...LIST_FUNCTIONS,
  ...MAP_FUNCTIONS,
  ...NETWORK_FUNCTIONS,
  ...NUMERIC_FUNCTIONS,
  ...REGEX_FUNCTIONS,
  ...SET_FUNCTIONS,
  ...STRING_FUNCTIONS,
  ...YAML_FUNCTIONS,
  tobool: defineConversion(BOOL),
  tolist: defineConversion(ANY_LIST),
  tomap: defineConversion(createCollectionType('map')),
  tonumber: defineConversion(NUMBER),
  toset: defineConversion(createCollectionType('set')),
  tostring: defineConversion(STRING),
  bcrypt: defineAlwaysUnknown('bcrypt() returns a new value on each run'),
  plantimestamp: defineAlwaysUnknown('plantimestamp() returns a new value on each run'),
  rsadecrypt: defineAlwaysUnknown('rsadecrypt() returns a secret, which sshwhy does not decrypt'),
  timestamp: defineAlwaysUnknown('timestamp() returns a new value on each run'),
  uuid: defineAlwaysUnknown('uuid() returns a new value on each run'),
};
